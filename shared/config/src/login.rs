//! How Kafka's clients log in.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kafka, List, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Sasl {
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    ScramSha512,
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "oauthbearer", alias = "OAUTHBEARER")]
    OauthBearer,
    #[serde(rename = "aws-msk-iam", alias = "AWS_MSK_IAM")]
    AwsMskIam,
}

impl Sasl {
    pub fn uses_token(self) -> bool {
        matches!(self, Self::OauthBearer | Self::AwsMskIam)
    }
}

/// The OIDC provider for `sasl = "oauthbearer"`. The client's id is `kafka.user`, and its secret is `kafka.password`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oauth {
    /// The provider's token endpoint, such as `https://login.example/oauth2/token`.
    pub token_url: String,
    /// The scopes to ask for, with spaces between them.
    pub scope: Option<String>,
    /// A PEM file of the authorities that may sign the provider's certificate. Unset, the system's.
    pub ca_file: Option<PathBuf>,
    /// SASL extensions for the brokers, such as `["logicalCluster=lkc-1", "identityPoolId=pool-2"]`.
    #[serde(default)]
    #[schemars(with = "List<String>")]
    pub extensions: List<Extension>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Extension {
    pub name: String,
    pub value: String,
}

impl FromStr for Extension {
    type Err = &'static str;

    /// These are the names and values that the mechanism can carry.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected name=value, with a name of letters other than auth, and a value of ASCII text";
        let (name, value) = text.split_once('=').ok_or(FORM)?;
        let is_name = !name.is_empty()
            && name != "auth"
            && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_value = !value.is_empty()
            && value
                .bytes()
                .all(|byte| byte.is_ascii_graphic() || byte == b' ');
        if is_name && is_value {
            Ok(Self {
                name: name.into(),
                value: value.into(),
            })
        } else {
            Err(FORM)
        }
    }
}

impl Kafka {
    pub fn secret(&self) -> Result<Secret> {
        Secret::resolve(
            "kafka.password",
            self.password.as_ref(),
            self.password_file.as_deref(),
        )
    }

    pub fn key_secret(&self) -> Result<Secret> {
        Secret::resolve(
            "kafka.key_password",
            self.key_password.as_ref(),
            self.key_password_file.as_deref(),
        )
    }

    /// MSK's own host names end in `.REGION.amazonaws.com`, or in China in `.REGION.amazonaws.com.cn`.
    pub fn msk_region(&self) -> Option<&str> {
        let mut regions = self.brokers.iter().filter_map(|broker| {
            let (_, region) = broker
                .host
                .trim_end_matches(".cn")
                .strip_suffix(".amazonaws.com")?
                .rsplit_once('.')?;
            Some(region).filter(|region| region.contains('-'))
        });
        self.aws_region.as_deref().or_else(|| regions.next())
    }

    /// A setting that is passed over would leave a connection less safe than it looks.
    pub(crate) fn check_login(&self) -> Result<()> {
        const OAUTH: &str = "kafka.sasl = \"oauthbearer\"";
        const IAM: &str = "kafka.sasl = \"aws-msk-iam\"";
        let (is_oauth, is_iam) = (
            self.sasl == Some(Sasl::OauthBearer),
            self.sasl == Some(Sasl::AwsMskIam),
        );
        let has_password = self.password.is_some() || self.password_file.is_some();
        for (setting, is_set, needed, is_there) in [
            (
                "kafka.user",
                self.user.is_some(),
                "kafka.sasl",
                self.sasl.is_some(),
            ),
            (
                "kafka.password",
                has_password,
                "kafka.sasl",
                self.sasl.is_some(),
            ),
            (
                "kafka.sasl",
                self.sasl.is_some() && !is_iam,
                "kafka.user",
                self.user.is_some(),
            ),
            ("kafka.oauth", self.oauth.is_some(), OAUTH, is_oauth),
            (
                OAUTH,
                is_oauth,
                "kafka.oauth.token_url",
                self.oauth.is_some(),
            ),
            ("kafka.aws_region", self.aws_region.is_some(), IAM, is_iam),
            (IAM, is_iam, "kafka.tls = true", self.tls),
            (IAM, is_iam, "kafka.aws_region", self.msk_region().is_some()),
        ] {
            ensure!(!is_set || is_there, "{setting} needs {needed}");
        }
        ensure!(
            !is_iam || self.user.is_none() && !has_password,
            "{IAM} takes its keys from AWS's own variables, files or roles; remove kafka.user and kafka.password"
        );
        let is_region = |region: &str| {
            !region.is_empty()
                && region
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        ensure!(
            self.aws_region.as_deref().is_none_or(is_region),
            "kafka.aws_region must be a name such as eu-west-1"
        );
        self.oauth.as_ref().map_or(Ok(()), Oauth::check)
    }
}

impl Oauth {
    fn check(&self) -> Result<()> {
        // The URL is not quoted back, because it may hold a password.
        let (scheme, rest) = self.token_url.split_once("://").unwrap_or_default();
        let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
        ensure!(
            ["https", "http"].contains(&scheme) && !host.is_empty() && !host.contains('@'),
            "kafka.oauth.token_url must be a URL such as https://login.example/oauth2/token, with no user or password"
        );
        ensure!(
            self.ca_file.is_none() || scheme == "https",
            "kafka.oauth.ca_file needs an https:// token_url"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use config::Environment;

    use crate::Config;

    const BASE: &str = "name = 'p'\nmysql = { address = 'a:1', user = 'u', include = 'a.b' }\n\
        doris = { query_address = 'a:1', http_address = 'a:1', user = 'u' }\n[kafka]\n";

    fn parse(brokers: &str, login: &str) -> anyhow::Result<Config> {
        let text = format!("{BASE}brokers = '{brokers}'\n{}", login.replace("; ", "\n"));
        Config::parse(
            &text,
            Environment::default().source(Some(Default::default())),
        )
    }

    #[test]
    fn the_region_comes_from_the_setting_or_from_a_brokers_name() {
        for (brokers, more, region) in [
            (
                "b-1.shop.ab12cd.c2.kafka.eu-west-1.amazonaws.com:9098",
                "",
                "eu-west-1",
            ),
            (
                "boot-ab12.c1.kafka-serverless.us-east-2.amazonaws.com:9098",
                "",
                "us-east-2",
            ),
            (
                "b-1.shop.ab12cd.c2.kafka.cn-north-1.amazonaws.com.cn:9098",
                "",
                "cn-north-1",
            ),
            (
                "kafka.internal:9098",
                "aws_region = 'sa-east-1'",
                "sa-east-1",
            ),
        ] {
            let config = parse(
                brokers,
                &format!("sasl = 'aws-msk-iam'; tls = true; {more}"),
            )
            .unwrap();
            assert_eq!(config.kafka.msk_region(), Some(region));
        }
    }

    #[test]
    fn a_login_that_is_incomplete_or_mixed_is_refused_without_its_secret() {
        let oauth = |more: &str| format!("sasl = 'oauthbearer'; user = 'u'; {more}");
        let iam = |more: &str| format!("sasl = 'aws-msk-iam'; tls = true; {more}");
        for (login, fix) in [
            (oauth(""), "needs kafka.oauth.token_url"),
            (
                oauth("oauth.token_url = 'login.example/hunter2'"),
                "must be a URL",
            ),
            (
                oauth("oauth.token_url = 'https://u:hunter2@login.example'"),
                "no user or password",
            ),
            (
                oauth("oauth = { token_url = 'http://a', ca_file = 'f' }"),
                "needs an https://",
            ),
            (
                oauth("oauth = { token_url = 'https://a', extensions = 'auth=hunter2' }"),
                "expected name=value",
            ),
            (
                oauth("oauth.token_url = 'https://a'; aws_region = 'a-1'"),
                "needs kafka.sasl = \"aws-msk-iam\"",
            ),
            (
                "sasl = 'plain'; user = 'u'; oauth.token_url = 'https://a'".into(),
                "needs kafka.sasl = \"oauthbearer\"",
            ),
            (
                "sasl = 'aws-msk-iam'; aws_region = 'a-1'".into(),
                "needs kafka.tls = true",
            ),
            (iam(""), "needs kafka.aws_region"),
            (iam("aws_region = 'a/b'"), "such as eu-west-1"),
            (
                iam("aws_region = 'a-1'; password = 'hunter2'"),
                "remove kafka.user and kafka.password",
            ),
        ] {
            let error = format!("{:#}", parse("a:1", &login).unwrap_err());
            assert!(
                error.contains(fix) && !error.contains("hunter2"),
                "{login}: {error}"
            );
        }
    }
}
