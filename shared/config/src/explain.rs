//! Turns an error of the `config` crate into one that says what the setting takes, and quotes no secret.

use anyhow::anyhow;
use config::ConfigError;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::Config;

/// The JSON Schema of the settings, with their doc comments and defaults, and with no `$ref`.
pub fn schema() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<Config>()
        .to_value()
}

pub(crate) fn explain(error: ConfigError) -> anyhow::Error {
    // A syntax error quotes the line, which may hold a password.
    let quoted = |line: &&str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())
            .starts_with('|')
    };
    let text = error
        .to_string()
        .lines()
        .filter(|line| !quoted(line))
        .collect::<Vec<_>>()
        .join(": ");
    let (ConfigError::At { key: Some(key), .. }
    | ConfigError::Type { key: Some(key), .. }
    | ConfigError::NotFound(key)) = error
    else {
        return anyhow!(text);
    };
    // The crate leaves out the dot after an index.
    let key = key
        .split_inclusive(']')
        .map(|it| it.trim_start_matches('.'));
    let key = key.collect::<Vec<_>>().join(".");
    let schema = schema();
    let setting = key
        .split('.')
        .fold(&schema, |section, part| match part.split_once('[') {
            Some((array, _)) => &section["properties"][array]["items"],
            None => &section["properties"][part],
        });
    match setting["description"].as_str() {
        // The value may be a URL with a password.
        _ if setting["properties"].is_object() && text.starts_with("invalid type") => {
            anyhow!("{key} is a section, not a value; write [{key}] with its settings below")
        }
        Some(description) if !setting["properties"].is_object() => {
            anyhow!("{text}. {key}: {description}")
        }
        _ => anyhow!(text),
    }
}

#[cfg(test)]
mod tests {
    use config::Environment;

    use super::*;

    #[test]
    fn a_mistake_in_a_tables_section_names_its_setting() {
        let toml = "[[table]]\nmatch = 'd.t'\nsoft_delete = 'maybe'";
        let environment = Environment::default().source(Some([].into()));
        let error = Config::parse(toml, environment).err().unwrap().to_string();
        assert!(error.contains(". table[0].soft_delete: "), "{error}");
    }
}
