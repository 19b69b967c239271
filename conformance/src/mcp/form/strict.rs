//! Holds a value to a type as a JSON Schema would. Serde alone takes `null` for an absent field,
//! and a list for an object, and clients refuse both.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

/// Where a value departs from its form, and how.
pub struct Departure {
    /// Such as `content[0].text`. Empty for the value itself.
    pub path: String,
    pub problem: String,
}

pub type Fit = Result<(), Departure>;

pub fn fits<T: DeserializeOwned>(value: &Value) -> Fit {
    serde_path_to_error::deserialize::<_, T>(Strict(value)).map(drop).map_err(|error| Departure {
        path: error.path().iter().next().map(|_| error.path().to_string()).unwrap_or_default(),
        problem: error.into_inner().to_string(),
    })
}

struct Strict<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for Strict<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Strict<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match number.as_f64().unwrap_or_default() {
                // To JSON Schema, 1.0 is an integer.
                whole if whole.fract() == 0.0 => visitor.visit_i64(whole as i64),
                other => visitor.visit_f64(other),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let fields = self.0.as_object().ok_or_else(|| Error::custom("it is no object"))?;
        visitor.visit_map(MapDeserializer::new(fields.iter().map(field)))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &str,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let word = self.0.as_str().ok_or_else(|| Error::custom("it is no string"))?;
        visitor.visit_enum(word.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct identifier
    }
}

fn field<'a>((name, value): (&'a String, &'a Value)) -> (&'a str, Strict<'a>) {
    (name, Strict(value))
}
