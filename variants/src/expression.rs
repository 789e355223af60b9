//! Whole-number arithmetic as C does it, with overflow an error.

use std::iter::Peekable;
use std::vec::IntoIter;

use crate::Facts;
use crate::facts::{VARIABLES, WIDEST_LOAD};

const MAX_LENGTH: usize = 1000;
const MAX_DEPTH: usize = 32;
const FUNCTIONS: [(&str, Operation); 3] =
    [("min", Operation::Min), ("max", Operation::Max), ("round_up", Operation::RoundUp)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    RoundUp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(i64),
    /// An index into [`VARIABLES`].
    Variable(usize),
    Jmax(Box<Expression>),
    Binary(Operation, Box<[Expression; 2]>),
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is over the limit of {MAX_LENGTH} characters"));
        }
        let mut parser = Parser { tokens: tokens(text).into_iter().peekable(), depth: 0 };
        let expression = parser.sum()?;
        parser.tokens.next().map_or(Ok(expression), |extra| Err(format!("unexpected '{}'", extra.escape_debug())))
    }

    /// `None` on overflow or a division by zero.
    #[inline]
    pub fn evaluate(&self, facts: &Facts) -> Option<i64> {
        // Most operands are leaves, and a sweep evaluates tens of millions of them a second.
        match self {
            Self::Number(number) => Some(*number),
            Self::Variable(index) => Some(VARIABLES[*index].1(facts)),
            _ => self.combine(facts),
        }
    }

    fn combine(&self, facts: &Facts) -> Option<i64> {
        let (operation, a, b) = match self {
            Self::Number(_) | Self::Variable(_) => return self.evaluate(facts),
            Self::Jmax(limit) => return Some(facts.widest(limit.evaluate(facts)?)),
            Self::Binary(operation, operands) => {
                (operation, operands[0].evaluate(facts)?, operands[1].evaluate(facts)?)
            }
        };
        match operation {
            Operation::Add => a.checked_add(b),
            Operation::Subtract => a.checked_sub(b),
            Operation::Multiply => a.checked_mul(b),
            Operation::Divide => a.checked_div(b),
            Operation::Remainder => a.checked_rem(b),
            Operation::Min => Some(a.min(b)),
            Operation::Max => Some(a.max(b)),
            Operation::RoundUp => a.checked_add(a.checked_neg()?.checked_rem_euclid(b)?),
        }
    }

    pub fn needs_configured_tiles(&self) -> bool {
        match self {
            Self::Number(_) => false,
            Self::Variable(index) => VARIABLES[*index].0 == WIDEST_LOAD,
            Self::Jmax(_) => true,
            Self::Binary(_, operands) => operands.iter().any(Self::needs_configured_tiles),
        }
    }
}

/// Words, and single characters between them.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

struct Parser<'a> {
    tokens: Peekable<IntoIter<&'a str>>,
    depth: usize,
}

type Parsed = Result<Expression, String>;

impl Parser<'_> {
    fn sum(&mut self) -> Parsed {
        self.chain(&[("+", Operation::Add), ("-", Operation::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain(&[("*", Operation::Multiply), ("/", Operation::Divide), ("%", Operation::Remainder)], Self::term)
    }

    fn chain(&mut self, operators: &[(&str, Operation)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(&(_, operation)) = operators.iter().find(|(sign, _)| self.tokens.next_if_eq(sign).is_some()) {
            left = Expression::Binary(operation, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    /// An expression between two given tokens.
    fn between(&mut self, open: Option<&str>, close: &str) -> Parsed {
        open.map_or(Ok(()), |open| self.expect(open))?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("brackets nest over the limit of {MAX_DEPTH} deep"));
        }
        let inner = self.sum()?;
        self.depth -= 1;
        self.expect(close).map(|()| inner)
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        match self.tokens.next() {
            Some(token) if token == wanted => Ok(()),
            Some(token) => Err(format!("expected '{wanted}' before '{}'", token.escape_debug())),
            None => Err(format!("expected '{wanted}' at the end")),
        }
    }

    fn term(&mut self) -> Parsed {
        let token = self.tokens.next().ok_or("expected a number or a name at the end")?;
        if token == "(" {
            self.between(None, ")")
        } else if token.starts_with(|first: char| first.is_ascii_digit()) {
            token.parse().map(Expression::Number).map_err(|_| format!("'{token}' is not a 64-bit whole number"))
        } else if token.eq_ignore_ascii_case("Jmax") {
            Ok(Expression::Jmax(self.between(Some("("), ")")?.into()))
        } else if let Some(&(_, operation)) = FUNCTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(token)) {
            Ok(Expression::Binary(operation, Box::new([self.between(Some("("), ",")?, self.between(None, ")")?])))
        } else if let Some(index) = VARIABLES.iter().position(|(name, _)| name.eq_ignore_ascii_case(token)) {
            Ok(Expression::Variable(index))
        } else {
            let names = VARIABLES.map(|variable| variable.0).join(", ");
            Err(format!(
                "unknown name '{}'; known: {names}, Jmax(x), min(a, b), max(a, b), round_up(a, b)",
                token.escape_debug()
            ))
        }
    }
}
