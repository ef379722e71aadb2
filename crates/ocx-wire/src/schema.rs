//! Rewrites JSON Schema into the subset that all providers take, keeping its meaning.

use serde_json::{Map, Value, json};

use crate::json::Json;

type Schema = Map<String, Value>;

/// How many bytes of `$ref` targets one schema may inline.
const INLINE_BUDGET: usize = 64 << 10;
const MAX_DEPTH: usize = 64;
const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
const SCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SUBSCHEMAS: [&str; 7] = ["items", "prefixItems", "additionalProperties", "not", "oneOf", "anyOf", "allOf"];

/// A function's parameters, with a plain object at the root.
pub fn parameters<'a>(declared: Option<&Json<'a>>) -> Json<'a> {
    if let Some(declared) = declared.filter(|declared| is_plain(declared)) {
        return declared.clone();
    }
    let root = declared.map(Json::to_value).unwrap_or_default();
    let mut cleaner = Cleaner { root: &root, budget: INLINE_BUDGET };
    let mut schema = root.as_object().cloned().unwrap_or_default();
    cleaner.flatten_root(&mut schema, 0);
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    cleaner.clean(&mut schema, 0);
    Json::from(&Value::Object(schema))
}

/// Most schemas need nothing, and are passed on without being parsed.
fn is_plain(schema: &Json<'_>) -> bool {
    let text = schema.encoded();
    let suspect = ["\"$", "Of\"", "\"const\"", "\"encrypted\"", "\"items\":[", "\"items\": ["];
    !suspect.iter().any(|mark| text.contains(mark))
        && schema.object().is_some_and(|root| root.word("type") == "object" && root.get("properties").is_some())
}

/// Anthropic's structured output wants closed objects and takes no bounds, so those move into the description.
pub fn closed(schema: &mut Schema) {
    const BOUNDS: [&str; 9] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ];
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.insert("additionalProperties".into(), false.into());
    }
    for bound in BOUNDS {
        if let Some(value) = schema.shift_remove(bound) {
            describe(schema, &format!("{bound}: {value}."));
        }
    }
    for_each_child(schema, &mut closed);
}

fn describe(schema: &mut Schema, note: &str) {
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let text = format!("{before} {note}");
    schema.insert("description".into(), text.trim().into());
}

fn for_each_child(schema: &mut Schema, visit: &mut impl FnMut(&mut Schema)) {
    for (key, value) in schema.iter_mut() {
        let children: Vec<&mut Value> = match (SCHEMA_MAPS.contains(&&**key), SUBSCHEMAS.contains(&&**key), value) {
            (true, _, Value::Object(named)) => named.values_mut().collect(),
            (_, true, Value::Array(listed)) => listed.iter_mut().collect(),
            (_, true, single) => vec![single],
            _ => continue,
        };
        children.into_iter().filter_map(Value::as_object_mut).for_each(&mut *visit);
    }
}

struct Cleaner<'a> {
    root: &'a Value,
    budget: usize,
}

impl<'a> Cleaner<'a> {
    fn target(&self, schema: &Schema) -> Option<&'a Value> {
        self.root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
    }

    /// Replaces `$ref` by its target, under the schema's own keywords. False when that cannot be done.
    fn inline(&mut self, schema: &mut Schema) -> bool {
        let Some(target) = self.target(schema) else { return false };
        let Some(rest) = self.budget.checked_sub(target.to_string().len()) else {
            self.budget = 0;
            return false;
        };
        self.budget = rest;
        schema.shift_remove("$ref");
        for (key, value) in target.as_object().into_iter().flatten() {
            match (schema.get_mut(key), value) {
                (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => {
                    for (name, property) in more {
                        own.entry(name).or_insert_with(|| property.clone());
                    }
                }
                (Some(Value::Array(own)), Value::Array(more)) if key == "required" => extend_unique(own, more),
                (Some(_), _) => {}
                (None, _) => drop(schema.insert(key.clone(), value.clone())),
            }
        }
        true
    }

    /// Merges a root union into one object that takes any branch's properties, and says how they combine.
    fn flatten_root(&mut self, schema: &mut Schema, depth: usize) {
        while self.budget > 0 && self.inline(schema) {}
        schema.shift_remove("$ref");
        for union in UNIONS {
            let Some(Value::Array(branches)) = schema.shift_remove(union) else { continue };
            let mut required_by_branch = Vec::new();
            let mut shapes = Vec::new();
            for mut branch in branches.iter().filter_map(Value::as_object).filter(|_| depth < 8).cloned() {
                self.flatten_root(&mut branch, depth + 1);
                let offered = branch.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
                let required = branch.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
                shapes.push(shape(&offered, &required));
                required_by_branch.push(required);
                let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) else {
                    continue;
                };
                for (name, property) in offered {
                    let known = properties.entry(name).or_insert_with(|| property.clone());
                    if *known != property {
                        let joiner = if union == "allOf" { "allOf" } else { "anyOf" };
                        let joined =
                            known[joiner].as_array().filter(|_| known.as_object().is_some_and(|k| k.len() == 1));
                        let mut choices = joined.cloned().unwrap_or_else(|| vec![known.clone()]);
                        extend_unique(&mut choices, &[property]);
                        *known = json!({joiner: choices});
                    }
                }
            }
            let mut required: Vec<Value> = required_by_branch.concat();
            if union != "allOf" {
                required.retain(|name| required_by_branch.iter().all(|branch| branch.contains(name)));
                describe(schema, &format!("Give the arguments of one of these forms: {}.", shapes.join(" or ")));
            }
            if let Value::Array(all) = schema.entry("required").or_insert_with(|| json!([])) {
                extend_unique(all, &required);
            }
        }
    }

    fn clean(&mut self, schema: &mut Schema, depth: usize) {
        // Some providers allow nothing beside a `$ref`. A target that refers on may loop, so it is wrapped, not copied.
        if schema.len() > 1 && schema.contains_key("$ref") {
            let is_leaf =
                self.budget > 0 && self.target(schema).is_some_and(|target| !target.to_string().contains("\"$ref\""));
            if !(is_leaf && self.inline(schema)) {
                let (reference, joiner) =
                    (schema.shift_remove("$ref"), if schema.contains_key("anyOf") { "allOf" } else { "anyOf" });
                schema.entry(joiner).or_insert_with(|| json!([{"$ref": reference}]));
            }
        }
        schema.retain(|key, _| !matches!(key.as_str(), "encrypted" | "$schema" | "$id" | "$comment"));
        if let Some(value) = schema.shift_remove("const") {
            schema.insert("enum".into(), json!([value]));
        }
        if let Some(Value::Array(tuple)) = schema.get("items").cloned() {
            describe(schema, &format!("Items in order: {}.", Value::from(tuple.clone())));
            schema.insert("items".into(), if tuple.is_empty() { json!({}) } else { json!({"anyOf": tuple}) });
        }
        if schema.contains_key("anyOf")
            && let Some(kind) = schema.shift_remove("type")
        {
            let branches = schema.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten();
            for branch in branches.filter_map(Value::as_object_mut).filter(|branch| !branch.contains_key("$ref")) {
                branch.entry("type").or_insert_with(|| kind.clone());
            }
        }
        if depth < MAX_DEPTH {
            for_each_child(schema, &mut |child| self.clean(child, depth + 1));
        }
    }
}

fn extend_unique(list: &mut Vec<Value>, more: &[Value]) {
    for value in more {
        if !list.contains(value) {
            list.push(value.clone());
        }
    }
}

/// A branch in short, such as `{mode="view", id, note?}`.
fn shape(properties: &Schema, required: &[Value]) -> String {
    let only_required = required.iter().filter_map(Value::as_str).filter(|name| !properties.contains_key(*name));
    let fields = properties.iter().map(|(name, property)| {
        let single = property["enum"].as_array().filter(|values| values.len() == 1).map(|values| &values[0]);
        match property.get("const").or(single) {
            Some(value) => format!("{name}={value}"),
            None if required.iter().any(|needed| needed == name) => name.clone(),
            None => format!("{name}?"),
        }
    });
    format!("{{{}}}", fields.chain(only_required.map(str::to_owned)).collect::<Vec<_>>().join(", "))
}
