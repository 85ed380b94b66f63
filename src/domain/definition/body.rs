//! The JSON of a task definition, in a form that takes little memory.

use std::borrow::Cow;

use serde_json::Value;

/// The contents of a task definition, with the field names of the ECS API.
///
/// A parsed list of secrets takes about 15 times the memory of its text, and a plan holds the task
/// definitions of hundreds of services. So those lists are parsed only while they are needed.
#[derive(Clone)]
pub(in crate::domain) enum Body {
    Parsed(Value),
    Packed { text: Box<str>, without_secrets: Value },
}

impl Body {
    /// Stores `value` compactly.
    pub fn packed(mut value: Value) -> Self {
        let text = value.to_string().into();
        let containers = value.get_mut("containerDefinitions").and_then(Value::as_array_mut);
        for fields in containers.into_iter().flatten().filter_map(Value::as_object_mut) {
            fields.remove("secrets");
        }
        Self::Packed { text, without_secrets: value }
    }

    /// Returns the contents, in which the containers may lack their `secrets`.
    pub fn settings(&self) -> &Value {
        match self {
            Self::Parsed(value) | Self::Packed { without_secrets: value, .. } => value,
        }
    }

    /// Returns the whole contents.
    pub fn whole(&self) -> Cow<'_, Value> {
        match self {
            Self::Parsed(value) => Cow::Borrowed(value),
            Self::Packed { text, .. } => {
                Cow::Owned(text.parse().expect("the text was written from parsed JSON"))
            }
        }
    }

    /// Returns the whole contents for changing. They stay parsed from then on.
    pub fn whole_mut(&mut self) -> &mut Value {
        match self {
            Self::Parsed(value) => value,
            Self::Packed { .. } => {
                *self = Self::Parsed(self.whole().into_owned());
                self.whole_mut()
            }
        }
    }
}
