use padgate_devices::{DeviceName, Profile, Signature};

#[test]
fn a_mangled_name_gives_the_tile_and_the_pointers() {
    let signature = Signature::parse("_Z9mul_mat_qIL9ggml_type2ELi16ELb0EEvPKcPKi5uint3Pfi");
    assert_eq!((&*signature.name, &signature.pointers[..]), ("mul_mat_q", &[0, 1, 3][..]));
    assert_eq!(signature.template_arguments, ["(ggml_type)2", "16", "false"]);
    assert_eq!(Signature::parse("_ZN12_GLOBAL__N_14fillEPfi").name, "fill");
    assert_eq!(Signature::parse("plain").name, "plain");
}

#[test]
fn emulated_devices_have_the_stated_sm_counts() {
    assert_eq!([75, 80, 90, 120].map(|architecture| Profile::of(architecture).unwrap().sms), [68, 108, 132, 188]);
    assert_eq!("EMU:sm_120a".parse(), Ok(DeviceName::Emulated(120)));
    assert!("emu:sm_70".parse::<DeviceName>().unwrap_err().contains("emu:sm_75"));
}
