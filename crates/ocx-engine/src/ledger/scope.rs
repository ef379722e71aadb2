//! Keeps members apart. A member's ids are remembered and stored as `ID@MEMBER`, so the same id from two
//! members is two ids.

const SEPARATOR: char = '@';

/// The stored form of an id that a client sent.
pub fn scoped_id(member: Option<&str>, id: &str) -> String {
    match member {
        Some(name) => format!("{id}{SEPARATOR}{name}"),
        // Otherwise the shared token could pose as a member.
        None if id.contains(SEPARATOR) => format!("{id}{SEPARATOR}"),
        None => id.to_owned(),
    }
}

/// Whose records a reader sees: one member's, or everybody's.
#[derive(Clone, Default)]
pub struct Scope(pub Option<String>);

impl Scope {
    /// A condition for a table that has a column `member`.
    pub fn condition(&self) -> String {
        self.0.as_ref().map_or("TRUE".to_owned(), |name| {
            format!("member = '{}'", name.replace('\'', "''"))
        })
    }

    pub fn stored(&self, id: &str) -> String {
        match &self.0 {
            Some(name) => scoped_id(Some(name), id),
            None => id.to_owned(),
        }
    }

    /// A member sees the ids that their client sent.
    pub fn shown(&self, mut id: String) -> String {
        if self.0.is_some() {
            id.truncate(id.rfind(SEPARATOR).unwrap_or(id.len()));
        }
        id
    }
}

/// A condition that `column` holds the id in the parameter `id`, whichever member sent it.
pub fn is_id_of_anyone(column: &str, id: &str) -> String {
    // `A` is the character after the separator.
    format!("({column} = {id} OR {column} > {id} || '{SEPARATOR}' AND {column} < {id} || 'A')")
}

/// What sorts after every id that begins with `start`.
pub fn past_prefix(start: &str) -> String {
    format!("{start}{}", char::MAX)
}

/// A condition that the column `project` holds the folder in the parameter `folder`, or one below it.
pub fn is_in_project(folder: &str) -> String {
    format!(
        "(project = {folder} OR substr(project, 1, length({folder}) + 1) IN ({folder} || '/', {folder} || '\\'))"
    )
}
