use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

/// A password. It has no `Display` or `Serialize`, so it cannot reach a log by accident.
#[derive(Clone, Default, JsonSchema)]
#[serde(transparent)]
pub struct Secret(pub(crate) String);

impl<'de> Deserialize<'de> for Secret {
    /// Asked for a string, the `config` crate would turn an unquoted 1.50 into "1.5".
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "put the password in quotes")]
        enum Written {
            Text(String),
        }
        Written::deserialize(deserializer).map(|Written::Text(text)| Self(text))
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Files are read on use, so a service needs only its own, and a rotated one is picked up on reconnecting.
    pub(crate) fn resolve(
        setting: &str,
        inline: Option<&Self>,
        file: Option<&Path>,
    ) -> Result<Self> {
        match (inline, file) {
            (Some(_), Some(_)) => bail!("{setting} and {setting}_file are both set; remove one"),
            (inline, None) => Ok(inline.cloned().unwrap_or_default()),
            (None, Some(path)) => {
                let text = std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read {setting}_file, {}", path.display()))?;
                Ok(Self(
                    text.trim_start_matches('\u{feff}')
                        .trim_end_matches(['\r', '\n'])
                        .to_owned(),
                ))
            }
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
