//! One seed as it is played: its statements on MySQL, and the checks of its own database.

use anyhow::{Context, Result};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::bursts::Author;
use super::kinds::Fallback;
use crate::fuzz::Verdict;
use crate::{Answer, Comparison, Databases, Pipeline, Sql};

/// Statements are drawn without a look at the rows, so some break a key or a foreign key. The
/// others are a NULL in a key, and a cascade that is too deep.
const EXPECTED_REFUSALS: [u16; 7] = [1062, 1451, 1452, 1761, 1762, 1048, 3008];
const TIME_TO_CATCH_UP: &str = "80s";

pub struct Run {
    pub seed: u64,
    pub database: String,
    pub fallback: Option<Fallback>,
    pub author: Author,
    mysql: Conn,
    /// All that was done so far, for a person to read.
    pub script: String,
    pub statements: usize,
    /// A run that has one takes no further part.
    pub verdict: Option<Verdict>,
}

impl Run {
    pub async fn prepare(mysql: &Sql, seed: u64) -> Result<Self> {
        let databases = [format!("unlogged_{seed}"), format!("hidden_{seed}")];
        let mut run = Self {
            seed,
            database: databases[0].clone(),
            fallback: Fallback::of_seed(seed),
            author: Author::new(seed, &databases),
            mysql: mysql.connect().await?,
            script: String::new(),
            statements: 0,
            verdict: None,
        };
        match run.fallback {
            Some(fallback) => run.note(&format!("Snapshots are allowed: {}.", fallback.kind().1)),
            None => run.note("No table may have a second snapshot."),
        }
        for line in run.settings().lines() {
            run.note(line);
        }
        let mut setup = databases.map(|it| format!("CREATE DATABASE {it}")).to_vec();
        setup.extend(run.author.setup());
        run.execute(&setup).await?;
        run.note("@start");
        Ok(run)
    }

    pub fn note(&mut self, text: &str) {
        self.script += &format!("-- {text}\n");
    }

    pub fn pattern(&self) -> String {
        format!("{}.*", self.database)
    }

    pub fn settings(&self) -> String {
        let all = self.author.expressions.iter();
        all.map(|(table, it)| it.to_toml(table)).collect()
    }

    /// Of the run's own database.
    pub fn comparison(&self, sink: &Pipeline) -> Comparison {
        let mut comparison = sink.comparison.clone();
        comparison.databases = Databases::new(&self.database);
        comparison.expressions = self.author.expressions.clone();
        comparison
    }

    pub async fn execute(&mut self, statements: &[String]) -> Result<()> {
        for statement in statements {
            match self.mysql.query_drop(statement).await {
                Err(mysql_async::Error::Server(it)) if EXPECTED_REFUSALS.contains(&it.code) => {}
                result => {
                    result.with_context(|| format!("seed {} cannot run {statement}", self.seed))?;
                    self.script += &format!("{statement};\n");
                    self.statements += 1;
                }
            }
        }
        Ok(())
    }

    /// The sides are compared only once, because `wait` must not return before they are equal.
    pub async fn judge(&mut self, sinks: &[Pipeline]) -> Result<()> {
        self.note("@compare");
        for (number, sink) in (1..).zip(sinks) {
            let wait = sink.invoke(&["wait", "--timeout", TIME_TO_CATCH_UP, &self.pattern()])?;
            let Answer { code, out, log } = wait.answer().await?;
            if code != Some(0) {
                self.verdict = Some(Verdict::Stuck(format!("Sink {number}: {out}{log}")));
                return Ok(());
            }
            if let Err(error) = self.comparison(sink).ensure_equal().await {
                let text = format!("Sink {number}, just after `wait`: {error:#}");
                self.verdict = Some(Verdict::Wrong(text));
                return Ok(());
            }
        }
        Ok(())
    }
}
