//! Decimal numbers read exactly, as digits and a power of ten.

/// A number that is not negative: `digits` times ten to the `exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    digits: u128,
    exponent: i32,
}

/// A number of some smallest unit, rounded up if it was not whole.
pub(crate) struct Scaled {
    pub(crate) value: u64,
    pub(crate) whole: bool,
}

impl Decimal {
    /// Reads the number that `text` starts with (`4`, `4.1`, `.5`, `1e9`), and returns the rest
    /// without its leading spaces. `None` if there is no number, or one of over 38 digits.
    pub(crate) fn split(text: &str) -> Option<(Self, &str)> {
        let (whole, rest) = leading_digits(text.strip_prefix('+').unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let digits = whole.bytes().chain(fraction.bytes()).try_fold(0u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(u128::from(digit - b'0'))
        })?;
        let (exponent, rest) = leading_exponent(rest).unwrap_or((0, rest));
        let exponent = exponent.saturating_sub(i32::try_from(fraction.len()).ok()?);
        Some((Self { digits, exponent }, rest.trim_start()))
    }

    /// This many of `unit`, or `None` on overflow.
    pub(crate) fn times(self, unit: u64) -> Option<Scaled> {
        if self.digits == 0 {
            return Some(Scaled { value: 0, whole: true });
        }
        let product = self.digits.checked_mul(u128::from(unit))?;
        let power = 10u128.checked_pow(self.exponent.unsigned_abs());
        let (value, whole) = match power {
            _ if self.exponent >= 0 => (product.checked_mul(power?)?, true),
            Some(power) => (product.div_ceil(power), product.is_multiple_of(power)),
            None => (1, false),
        };
        Some(Scaled { value: value.try_into().ok()?, whole })
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// An `E` with no digits after it is not an exponent: it is the unit exa.
fn leading_exponent(text: &str) -> Option<(i32, &str)> {
    let signed = text.strip_prefix(['e', 'E'])?;
    let (digits, rest) = leading_digits(signed.strip_prefix(['+', '-']).unwrap_or(signed));
    if digits.is_empty() {
        return None;
    }
    let size = digits.parse().unwrap_or(i32::MAX);
    Some((if signed.starts_with('-') { -size } else { size }, rest))
}
