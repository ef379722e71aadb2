//! What goes into a statement, and the rows that come out.

use std::rc::Rc;

use serde::de::DeserializeOwned;

use super::error::{Error, Result};

/// A parameter. Even a null has a type, since PostgreSQL cannot always infer one.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<&'a str>),
}

/// What can be a parameter.
pub trait Param {
    const NULL: Value<'static>;

    fn value(&self) -> Value<'_>;
}

macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$($crate::ledger::sql::Param::value(&$value)),*]
    };
}
pub(in crate::ledger) use params;

macro_rules! scalar_params {
    ($($scalar:ty => $variant:ident,)+) => {$(
        impl Param for $scalar {
            const NULL: Value<'static> = Value::$variant(None);

            fn value(&self) -> Value<'_> {
                Value::$variant(Some((*self).into()))
            }
        }
    )+};
}

scalar_params! {
    bool => Integer,
    i32 => Integer,
    u32 => Integer,
    i64 => Integer,
    f64 => Real,
}

impl Param for str {
    const NULL: Value<'static> = Value::Text(None);

    fn value(&self) -> Value<'_> {
        Value::Text(Some(self))
    }
}

impl Param for String {
    const NULL: Value<'static> = str::NULL;

    fn value(&self) -> Value<'_> {
        self.as_str().value()
    }
}

impl<T: Param + ?Sized> Param for &T {
    const NULL: Value<'static> = T::NULL;

    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    const NULL: Value<'static> = T::NULL;

    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(T::NULL, T::value)
    }
}

/// One row of a result.
pub struct Row {
    pub names: Rc<[String]>,
    pub cells: Vec<serde_json::Value>,
}

impl Row {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let index = self.names.iter().position(|own| own == name);
        self.at(index.ok_or_else(|| Error::Other(format!("there is no column `{name}`")))?)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.get::<i64>(name)? != 0)
    }

    pub fn at<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        T::deserialize(&self.cells[index])
            .map_err(|error| Error::Other(format!("column `{}`: {error}", self.names[index])))
    }
}
