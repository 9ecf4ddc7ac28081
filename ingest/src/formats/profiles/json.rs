//! Reads JSON into a value piece by piece, so that what came before a cut or a mistake is still there after it.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::{Fault, Place};

/// A JSON object that takes its fields as they come.
pub(super) trait Object<'de> {
    /// Must read the field's value, with [`ignore`] if it has no use for it.
    fn field<Map: MapAccess<'de>>(&mut self, name: &str, map: &mut Map) -> Result<(), Map::Error>;
}

/// Fills `object` from the start of `text`. Returns why it stopped, if that was before the object's end.
pub(super) fn read<'de>(text: &'de str, object: &mut impl Object<'de>) -> Option<Fault> {
    let error = Fields(object).deserialize(&mut serde_json::Deserializer::from_str(text)).err()?;
    let place = Place::Line(error.line() as u64);
    let cause = error.to_string().replace(&format!(" at line {} column", error.line()), ", at column");
    Some(Fault::malformed(place, if error.is_eof() { "the JSON is cut short" } else { &cause }))
}

pub(super) fn ignore<'de, Map: MapAccess<'de>>(map: &mut Map) -> Result<(), Map::Error> {
    map.next_value::<IgnoredAny>().map(drop)
}

/// Gives each item of an array to `take`.
pub(super) fn each<'de, Item: Deserialize<'de>, Map: MapAccess<'de>>(
    map: &mut Map,
    take: impl FnMut(Item),
) -> Result<(), Map::Error> {
    map.next_value_seed(Array(Each(take, PhantomData)))
}

/// Adds an object to `objects` for each item of an array, the one that was cut included.
pub(super) fn objects<'de, Item: Object<'de> + Default, Map: MapAccess<'de>>(
    map: &mut Map,
    objects: &mut Vec<Item>,
) -> Result<(), Map::Error> {
    map.next_value_seed(Array(Objects(objects)))
}

/// Objects in one array. Each is some hundreds of bytes in memory, however short its text.
const OBJECTS: usize = 1 << 18;

struct Fields<'a, T>(&'a mut T);

impl<'de, T: Object<'de>> DeserializeSeed<'de> for Fields<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de, T: Object<'de>> Visitor<'de> for Fields<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<(), Map::Error> {
        while let Some(name) = map.next_key::<String>()? {
            self.0.field(&name, &mut map)?;
        }
        Ok(())
    }
}

trait Items<'de> {
    /// Says whether there was another.
    fn read_next<Seq: SeqAccess<'de>>(&mut self, items: &mut Seq) -> Result<bool, Seq::Error>;
}

struct Each<Take, Item>(Take, PhantomData<Item>);

impl<'de, Item: Deserialize<'de>, Take: FnMut(Item)> Items<'de> for Each<Take, Item> {
    fn read_next<Seq: SeqAccess<'de>>(&mut self, items: &mut Seq) -> Result<bool, Seq::Error> {
        Ok(items.next_element()?.map(&mut self.0).is_some())
    }
}

struct Objects<'a, Item>(&'a mut Vec<Item>);

impl<'de, Item: Object<'de> + Default> Items<'de> for Objects<'_, Item> {
    fn read_next<Seq: SeqAccess<'de>>(&mut self, items: &mut Seq) -> Result<bool, Seq::Error> {
        if self.0.len() >= OBJECTS {
            return Err(de::Error::custom(format_args!("an array has over {OBJECTS} objects")));
        }
        let mut object = Item::default();
        let read = items.next_element_seed(Fields(&mut object));
        if !matches!(read, Ok(None)) {
            self.0.push(object);
        }
        Ok(read?.is_some())
    }
}

/// `null` is read as an empty array.
struct Array<T>(T);

impl<'de, T: Items<'de>> DeserializeSeed<'de> for Array<T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de, T: Items<'de>> Visitor<'de> for Array<T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_unit<Error>(self) -> Result<(), Error> {
        Ok(())
    }

    fn visit_seq<Seq: SeqAccess<'de>>(mut self, mut items: Seq) -> Result<(), Seq::Error> {
        while self.0.read_next(&mut items)? {}
        Ok(())
    }
}

/// A number as JavaScript would take it. Some exporters write `"7"` or `[7]`, and the viewers let them.
#[derive(Clone, Copy)]
pub(super) struct Number(pub(super) f64);

impl Number {
    /// Past the end of any table, unless it is a whole number.
    pub(super) fn index(self) -> u32 {
        if f64::from(self.0 as u32) == self.0 { self.0 as u32 } else { u32::MAX }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(NumberVisitor).map(Self)
    }
}

struct NumberVisitor;

impl<'de> Visitor<'de> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_u64<Error>(self, number: u64) -> Result<f64, Error> {
        Ok(number as f64)
    }

    fn visit_i64<Error>(self, number: i64) -> Result<f64, Error> {
        Ok(number as f64)
    }

    fn visit_f64<Error>(self, number: f64) -> Result<f64, Error> {
        Ok(number)
    }

    fn visit_str<Error: de::Error>(self, text: &str) -> Result<f64, Error> {
        text.replace(',', ".").parse().map_err(|_| Error::invalid_type(de::Unexpected::Other("a word"), &self))
    }

    fn visit_seq<Seq: SeqAccess<'de>>(self, mut items: Seq) -> Result<f64, Seq::Error> {
        items.next_element()?.ok_or_else(|| de::Error::invalid_length(0, &self))
    }
}

/// Whether the head is that of a JSON object in which each of `keys` is a key, at any depth.
pub(super) fn has_keys(head: &str, keys: &[&str]) -> bool {
    let is_key = |key: &&str| {
        let quoted = format!("\"{key}\"");
        head.match_indices(&quoted).any(|(at, _)| head[at + quoted.len()..].trim_start().starts_with(':'))
    };
    head.trim_start().starts_with('{') && keys.iter().all(is_key)
}

/// A line number, which writers leave out, or give as -1, when there is none.
pub(super) fn line_number(line: Option<f64>) -> u32 {
    line.unwrap_or(0.0) as u32
}
