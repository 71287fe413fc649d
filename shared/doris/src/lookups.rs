//! The SQL that comes before the loads of a few tables.

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::refusal::Refusal;
use crate::{LoadError, Sql, SqlError};

/// Connects at its first use, because most writers never need it.
pub struct LazySql {
    config: lockstep_config::Doris,
    sql: OnceCell<Sql>,
}

impl LazySql {
    pub fn new(config: &lockstep_config::Doris) -> Self {
        Self {
            config: config.clone(),
            sql: OnceCell::new(),
        }
    }

    pub async fn get(&self) -> Result<&Sql> {
        self.sql
            .get_or_try_init(|| Sql::connect(&self.config))
            .await
    }
}

/// A refused lookup holds a table up as a refused load does, so it must not be retried in silence
/// either.
pub(crate) fn as_load_error(error: anyhow::Error) -> LoadError {
    if is_refusal(&error) {
        LoadError::Unrecognised(format!("{error:#}"))
    } else {
        LoadError::Retry(error)
    }
}

/// Whether Doris has answered a query with an error that will not pass by itself.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    let is_answer = matches!(
        error.downcast_ref(),
        Some(SqlError::Refused(_) | SqlError::LacksColumn(_))
    ) || matches!(error.downcast_ref(), Some(mysql_async::Error::Server(_)));
    is_answer && Refusal::of(&format!("{error:#}")) != Refusal::Passing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_lookup_counts_as_a_refusal() {
        let is_refusal = |error: SqlError| {
            matches!(
                as_load_error(anyhow::Error::new(error).context("cannot look")),
                LoadError::Unrecognised(_)
            )
        };
        assert!(is_refusal(SqlError::Refused(
            "SELECT command denied to user".into()
        )));
        assert!(!is_refusal(SqlError::Refused(
            "[MEM_LIMIT_EXCEEDED]".into()
        )));
        assert!(!is_refusal(SqlError::Unavailable("no answer".into())));
    }
}
