//! Finds barriers that not all of a block's threads reach.
//!
//! A thread that has returned is not waited for, so an early return is no flaw. It is one to wait at another barrier,
//! or to go round the barrier and on into the code that the others run after it.

use crate::{Deed, Party, Site};

#[derive(Default)]
pub struct Barriers {
    /// The first thread to wait since the last release.
    waiting: Option<Party>,
    /// The first thread to run each last stretch of the kernel, and a thread that waited while it did.
    finishers: Vec<(Party, Option<Party>)>,
    /// The first that the current block has.
    pub flaw: Option<[Party; 2]>,
}

impl Barriers {
    pub fn wait(&mut self, thread: u32, site: Site) {
        let own = Party { thread, deed: Deed::Wait, site };
        let first = *self.waiting.get_or_insert(own);
        if first.site != site {
            self.flaw.get_or_insert([first, own]);
        }
    }

    pub fn finish(&mut self, thread: u32, site: Site) {
        match self.finishers.iter().find(|(finisher, _)| finisher.site == site) {
            Some(&(finisher, Some(waiter))) => _ = self.flaw.get_or_insert([waiter, finisher]),
            Some(_) => {}
            None => self.finishers.push((Party { thread, deed: Deed::Finish, site }, None)),
        }
    }

    /// Every thread has exited or is waiting.
    pub fn release(&mut self) {
        let waiting = self.waiting.take();
        self.finishers.iter_mut().for_each(|(_, waiter)| *waiter = waiter.or(waiting));
    }
}
