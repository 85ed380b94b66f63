//! Helpers that read an operation's JSON input and build its JSON output.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use crate::sim::time::Millis;

/// Returns the string in `field`, or a validation error if it is missing.
pub fn required_str<'a>(input: &'a Value, field: &str) -> ApiResult<&'a str> {
    input[field].as_str().ok_or_else(|| ApiError::validation(format!("{field} is required.")))
}

/// Returns the array in `field`, or an empty slice if it is missing.
pub fn array<'a>(input: &'a Value, field: &str) -> &'a [Value] {
    input[field].as_array().map_or(&[], Vec::as_slice)
}

/// Returns the strings in `field`, or a validation error unless there are from 1 to `max` of them.
pub fn string_list<'a>(input: &'a Value, field: &str, max: usize) -> ApiResult<Vec<&'a str>> {
    let strings: Vec<_> = array(input, field).iter().filter_map(Value::as_str).collect();
    if (1..=max).contains(&strings.len()) {
        Ok(strings)
    } else {
        Err(ApiError::validation(format!("{field} must have between 1 and {max} items.")))
    }
}

/// Converts a time to AWS's JSON format, which is seconds since the Unix epoch.
pub fn timestamp(time: Millis) -> f64 {
    time as f64 / 1000.0
}

/// The number of items in a page of one operation's results.
#[derive(Clone, Copy)]
pub struct PageSize {
    /// The size if the request specifies none.
    pub default: usize,
    /// The largest size that a request may specify.
    pub max: usize,
}

/// Returns an output that has the requested page of `items` in `field`, and a token if there are
/// more pages.
///
/// Some services (such as SSM) use PascalCase fields and others (such as ECS) use camelCase. The
/// case of `field` decides which is used for the page size and the token.
pub fn paginate(input: &Value, field: &str, items: Vec<Value>, page_size: PageSize) -> ApiResult {
    let is_pascal_case = field.starts_with(char::is_uppercase);
    let size_field = if is_pascal_case { "MaxResults" } else { "maxResults" };
    let token_field = if is_pascal_case { "NextToken" } else { "nextToken" };
    let size = input[size_field].as_u64().map_or(page_size.default, |size| size as usize);
    let start = match input[token_field].as_str().map_or(Ok(0), str::parse::<usize>) {
        Ok(start) if (1..=page_size.max).contains(&size) => start,
        _ => return Err(ApiError::validation("The page size or the token is not valid.")),
    };
    let end = start.saturating_add(size);
    let next_token = if end < items.len() { Some(end.to_string()) } else { None };
    let page: Vec<_> = items.into_iter().skip(start).take(size).collect();
    Ok(without_nulls(json!({field: page, token_field: next_token})))
}

/// Removes the top-level fields that are null, because AWS omits a field that has no value.
pub fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    value
}

/// Returns the text after the last slash, which turns most ARNs into a name or an ID.
pub fn last_segment(name_or_arn: &str) -> &str {
    name_or_arn.rsplit('/').next().unwrap_or_default()
}

/// Returns the `failures` entry that ECS gives for a resource that does not exist.
pub fn missing_resource(arn: &str) -> Value {
    json!({"arn": arn, "reason": "MISSING"})
}
