//! The form in which the harness and its program exchange values. The program has no
//! dependencies, so that it can be built on its own, and so cannot use serde.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// The value, after its length.
pub fn encode(value: &impl Wire) -> Vec<u8> {
    let mut message = vec![0; 4];
    value.put(&mut message);
    let length = message.len() as u32 - 4;
    message[..4].copy_from_slice(&length.to_le_bytes());
    message
}

pub fn send(mut to: impl Write, value: &impl Wire) -> io::Result<()> {
    to.write_all(&encode(value))
}

pub fn receive<T: Wire>(mut from: impl Read) -> Option<T> {
    let length = receive_length(&mut from)?;
    receive_value(from, length)
}

/// The first half of `receive`, for a caller that bounds what it will hold.
pub fn receive_length(mut from: impl Read) -> Option<usize> {
    let mut length = [0; 4];
    from.read_exact(&mut length).ok()?;
    Some(u32::from_le_bytes(length) as usize)
}

pub fn receive_value<T: Wire>(from: impl Read, length: usize) -> Option<T> {
    let mut bytes = Vec::new();
    from.take(length as u64).read_to_end(&mut bytes).ok()?;
    T::take(&mut &bytes[..])
}

/// Implements `Wire`, given a name for each field.
macro_rules! wire {
    ($type:ident has $($field:ident),*) => {
        impl $crate::wire::Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::wire::Wire::put(&self.$field, out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Wire::take(input)?),* })
            }
        }
    };
    ($type:ident is $($variant:ident $(($($field:ident),*))?),*) => {
        impl $crate::wire::Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($field),*))? => {
                        $crate::wire::Wire::put(&stringify!($variant).to_owned(), out);
                        $($($crate::wire::Wire::put($field, out);)*)?
                    })*
                }
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match &*<String as $crate::wire::Wire>::take(input)? {
                    $(stringify!($variant) => {
                        $($(let $field = $crate::wire::Wire::take(input)?;)*)?
                        Some(Self::$variant $(($($field),*))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use wire;

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(input.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
numbers!(u8, i32, u32, u64);

impl Wire for usize {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u64).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u64::take(input)?.try_into().ok()
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Wire for Duration {
    fn put(&self, out: &mut Vec<u8>) {
        u64::try_from(self.as_nanos()).unwrap_or(u64::MAX).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u64::take(input).map(Self::from_nanos)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = usize::take(input)?;
        Self::from_utf8(input.split_off(..length)?.into()).ok()
    }
}

impl Wire for PathBuf {
    fn put(&self, out: &mut Vec<u8>) {
        self.display().to_string().put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        String::take(input).map(Self::from)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take(input).map(Self::new)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl Wire for BTreeMap<String, String> {
    fn put(&self, out: &mut Vec<u8>) {
        Vec::from_iter(self.clone()).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Vec::<(String, String)>::take(input).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Pattern, Step, Stream};

    #[test]
    fn a_value_arrives_whole_or_not_at_all() {
        let step = Step::job(
            "é",
            [
                Step::Deluge(Stream::Stderr, Pattern::wide(9), 3),
                Step::Run(vec!["a".into()], [("b".into(), "c".into())].into()),
                Step::Pieces(Stream::Stdout, "d".into(), vec![1], Duration::from_millis(5)),
            ],
        );
        let message = encode(&step);
        assert_eq!(format!("{:?}", receive::<Step>(&message[..]).unwrap()), format!("{step:?}"));
        assert!((0..message.len()).all(|cut| receive::<Step>(&message[..cut]).is_none()));
    }

    #[test]
    fn a_false_length_allocates_nothing() {
        assert!(Vec::<String>::take(&mut &[0xff; 16][..]).is_none());
    }
}
