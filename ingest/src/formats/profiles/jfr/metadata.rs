//! The types that a chunk declares. Ids and field order differ between writers and versions, so
//! everything is found by name.

use std::sync::Arc;

use foldhash::HashMap;

use super::cursor::{Cursor, Result, Text};

/// Real files nest five elements deep, and values three.
const NESTING: usize = 16;
/// The widest real event has about thirty.
const FIELDS: usize = 256;
/// The JDK declares about three hundred.
const TYPES: usize = 8_192;

/// A position in [`Types`], which is not the file's own id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TypeIndex(pub(super) usize);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Byte,
    /// With its width in bytes.
    Integer(usize),
    Float(usize),
    String,
    Fields,
}

pub(super) struct Field {
    pub(super) name: Arc<str>,
    pub(super) of: TypeIndex,
    /// The value is a key in the constant pool of its type.
    pub(super) pooled: bool,
    pub(super) array: bool,
}

pub(super) struct Type {
    pub(super) name: Arc<str>,
    pub(super) layout: Layout,
    pub(super) fields: Vec<Field>,
    /// It has fields, and each is an integer or a key, as a stack frame's are.
    is_numbers: bool,
}

/// Stands for every type that a field names and the file does not declare.
const UNDECLARED: TypeIndex = TypeIndex(0);

pub(super) struct Types {
    types: Vec<Type>,
    by_id: HashMap<i64, TypeIndex>,
}

impl std::ops::Index<TypeIndex> for Types {
    type Output = Type;

    fn index(&self, index: TypeIndex) -> &Type {
        &self.types[index.0]
    }
}

impl Types {
    /// Reads a metadata event: a table of strings, then a tree of elements with attributes.
    pub(super) fn read(mut event: Cursor) -> Result<Self> {
        for _start_duration_and_id in 0..3 {
            event.long()?;
        }
        let mut strings = Vec::new();
        let empty = Arc::<str>::from("");
        for _ in 0..event.count()? {
            strings.push(match event.string()? {
                Text::Inline(text) if !text.is_empty() => text.into(),
                _ => empty.clone(),
            });
        }
        let undeclared = Type { name: empty, layout: Layout::Fields, fields: Vec::new(), is_numbers: false };
        let mut types = Self { types: vec![undeclared], by_id: HashMap::default() };
        let mut field_ids = Vec::new();
        types.read_element(&mut event, &strings, &mut field_ids, 0)?;
        let fields = types.types.iter_mut().flat_map(|declared| &mut declared.fields);
        for (field, id) in fields.zip(field_ids) {
            field.of = id.and_then(|id| types.by_id.get(&id).copied()).unwrap_or(UNDECLARED);
        }
        for index in 0..types.types.len() {
            let is_number = |it: &Field| !it.array && (it.pooled || matches!(types[it.of].layout, Layout::Integer(_)));
            let Type { layout, fields, .. } = &types.types[index];
            let is_numbers = *layout == Layout::Fields && !fields.is_empty() && fields.iter().all(is_number);
            types.types[index].is_numbers = is_numbers;
        }
        Ok(types)
    }

    // <class id="107" name="jdk.ExecutionSample"><field name="stackTrace" class="26" constantPool="true"/>
    fn read_element(
        &mut self,
        event: &mut Cursor,
        strings: &[Arc<str>],
        field_ids: &mut Vec<Option<i64>>,
        depth: usize,
    ) -> Result<()> {
        if depth > NESTING {
            return Err(event.damage("the metadata nests too deeply"));
        }
        let string = |event: &mut Cursor| {
            let index = event.integer(4)?;
            strings.get(index as usize).ok_or_else(|| event.damage("the metadata names a missing string"))
        };
        let element = string(event)?;
        let (mut name, mut id, mut pooled, mut array) = (element, None, false, false);
        for _ in 0..event.count()? {
            let (attribute, value) = (string(event)?, string(event)?);
            match &**attribute {
                "name" => name = value,
                "id" | "class" => id = value.parse().ok(),
                "constantPool" => pooled = &**value == "true",
                "dimension" => array = &**value != "0",
                _ => {}
            }
        }
        match (&**element, id, self.types.last_mut()) {
            ("class", Some(id), _) => {
                if self.types.len() == TYPES {
                    return Err(event.damage("the metadata has too many types"));
                }
                self.by_id.insert(id, TypeIndex(self.types.len()));
                let (name, layout) = (current_name(name), layout_of(name));
                self.types.push(Type { name, layout, fields: Vec::new(), is_numbers: false });
            }
            ("field", _, Some(owner)) => {
                if owner.fields.len() == FIELDS {
                    return Err(event.damage("a type has too many fields"));
                }
                owner.fields.push(Field { name: name.clone(), of: UNDECLARED, pooled, array });
                field_ids.push(id);
            }
            _ => {}
        }
        for _ in 0..event.count()? {
            self.read_element(event, strings, field_ids, depth + 1)?;
        }
        Ok(())
    }

    pub(super) fn with_id(&self, id: i64) -> Option<TypeIndex> {
        self.by_id.get(&id).copied()
    }

    pub(super) fn named(&self, name: &str) -> Option<TypeIndex> {
        self.types.iter().position(|declared| &*declared.name == name).map(TypeIndex)
    }

    /// In the order of [`TypeIndex`].
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(|declared| &*declared.name)
    }

    /// How many varints each item of an array is, if that is all that it is. Stack frames are most of a recording.
    pub(super) fn varints_in(&self, array: &Field) -> Option<usize> {
        (!array.pooled && self[array.of].is_numbers).then(|| self[array.of].fields.len())
    }

    /// Steps over one field. Returns an integer's value, a pooled value's key, or where any other
    /// value starts.
    #[inline]
    pub(super) fn read_field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<i64> {
        match self[field.of].layout {
            _ if field.array => self.read_array(field, cursor, depth),
            _ if field.pooled => cursor.long(),
            Layout::Integer(width) => cursor.integer(width),
            _ => self.read_item(field, cursor, depth),
        }
    }

    fn read_array(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<i64> {
        let (start, items) = (cursor.position as i64, cursor.count()?);
        match self.varints_in(field).filter(|_| cursor.has_varints()) {
            Some(each) => cursor.skip_varints(items * each)?,
            None => (0..items).try_for_each(|_| self.read_item(field, cursor, depth).map(drop))?,
        }
        Ok(start)
    }

    fn read_item(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<i64> {
        if field.pooled {
            return cursor.long();
        }
        let start = cursor.position;
        let value = self.read_value(field.of, cursor, depth + 1)?;
        // Every value takes a byte or more, so no arrangement of types makes work without input.
        if cursor.position == start { Err(cursor.damage("a field's type is empty or undeclared")) } else { Ok(value) }
    }

    pub(super) fn read_value(&self, of: TypeIndex, cursor: &mut Cursor, depth: usize) -> Result<i64> {
        let start = cursor.position as i64;
        match self[of].layout {
            Layout::Byte => return cursor.byte().map(i64::from),
            Layout::Integer(width) => return cursor.integer(width),
            Layout::Float(width) => drop(cursor.take(width)?),
            Layout::String => cursor.skip_string()?,
            Layout::Fields if depth > NESTING => return Err(cursor.damage("a type contains itself")),
            Layout::Fields => {
                for field in &self[of].fields {
                    self.read_field(field, cursor, depth)?;
                }
            }
        }
        Ok(start)
    }
}

/// Oracle JDK 9 and 10 have the same events, as `com.oracle.jdk.ExecutionSample`.
fn current_name(declared: &Arc<str>) -> Arc<str> {
    declared
        .strip_prefix("com.oracle.")
        .filter(|name| name.starts_with("jdk."))
        .map_or_else(|| declared.clone(), Arc::from)
}

fn layout_of(name: &str) -> Layout {
    match name {
        "boolean" | "byte" => Layout::Byte,
        "char" | "short" => Layout::Integer(2),
        "int" => Layout::Integer(4),
        "long" => Layout::Integer(8),
        "float" => Layout::Float(4),
        "double" => Layout::Float(8),
        "java.lang.String" => Layout::String,
        _ => Layout::Fields,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jdks_own_types_lose_oracles_prefix() {
        let names = ["com.oracle.jdk.ThreadPark", "com.oracle.weblogic.DebugEvent"].map(|it| current_name(&it.into()));
        assert_eq!(names, ["jdk.ThreadPark", "com.oracle.weblogic.DebugEvent"].map(Arc::from));
    }
}
