//! One client's session: its variables, and the running of its statements.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::follower::Seen;
use super::processes::Process;
use super::query::Relation;
use super::statement::{Item, Select, Show, Statement, TableName, Write};
use super::{parse, privileges, recording, show, views, write};
use crate::accounts::PRIVILEGES;
use crate::cluster::database::Database;
use crate::faults::Fault;
use crate::table::names::Names;
use crate::table::print;
use crate::{Profile, Server, TICK, USER, not_modelled};

/// What every Doris release says in the handshake.
pub const SERVER_VERSION: &str = "5.7.99";

pub enum Outcome {
    Done { affected_rows: usize, info: String },
    Rows(Relation),
}

impl Outcome {
    pub const DONE: Self = Self::Done {
        affected_rows: 0,
        info: String::new(),
    };
}

pub struct Session {
    server: Arc<Server>,
    pub process: Arc<Process>,
    user: String,
    database: Option<String>,
    /// `None` until SET gives it a value.
    unicode_names: Option<bool>,
    delete_without_partition: bool,
    seen: Seen,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.server.processes.lock().remove(&self.process);
    }
}

impl Session {
    pub fn new(server: Arc<Server>, user: String, client: String) -> Self {
        let process = server.processes.lock().add(&user, client);
        let seen = Seen::default();
        Self {
            server,
            process,
            seen,
            user,
            database: None,
            unicode_names: None,
            delete_without_partition: false,
        }
    }

    /// Forgets what SET did.
    pub fn reset(&mut self) {
        (self.unicode_names, self.delete_without_partition) = (None, false);
    }

    pub fn profile(&self) -> Profile {
        self.server.cluster.lock().settings.profile
    }

    fn has_unicode_names(&self) -> bool {
        self.unicode_names.unwrap_or(self.profile() == Profile::V4)
    }

    pub fn use_database(&mut self, name: &str) -> Result<Outcome> {
        self.authorize(&Statement::Use(name.to_owned()))?;
        self.server.cluster.lock().database(name)?;
        self.database = Some(name.to_owned());
        Ok(Outcome::DONE)
    }

    /// One result for each statement, up to the first that fails.
    pub fn run(&mut self, sql: &str) -> Vec<Result<Outcome>> {
        let settings = self.server.cluster.lock().settings;
        if let Some(reply) = settings
            .recorded_replies
            .then(|| recording::replay(settings.profile, sql))
            .flatten()
        {
            return vec![reply];
        }
        let statements = match parse::statements(sql, &settings) {
            Ok(statements) => statements,
            Err(error) => return vec![Err(error)],
        };
        self.process.is_cancelled.store(false, Ordering::SeqCst);
        self.process.is_busy.store(true, Ordering::SeqCst);
        let mut results = Vec::new();
        for statement in statements {
            results.push(self.execute(statement));
            if matches!(results.last(), Some(Err(_))) {
                break;
            }
        }
        self.process.is_busy.store(false, Ordering::SeqCst);
        results
    }

    /// Stalls if a fault says so, whether or not the client is still there.
    fn stall(&self, statement: &Statement) -> Result<()> {
        let (name, can_be_cancelled) = match statement {
            Statement::Write(name, change) => (name, matches!(change, Write::Delete(_))),
            Statement::Insert(name, ..) => (name, true),
            _ => return Ok(()),
        };
        let database = self.resolve(&name.database)?;
        let refusal =
            self.server
                .cluster
                .lock()
                .faults
                .fire(Fault::RefusedStatement, database, &name.table);
        ensure!(refusal.is_none(), "a cause that no release has given yet");
        let delay =
            self.server
                .cluster
                .lock()
                .faults
                .fire(Fault::SlowStatement, database, &name.table);
        let end = Instant::now() + delay.unwrap_or_default();
        while Instant::now() < end {
            ensure!(
                !(can_be_cancelled && self.process.is_cancelled.load(Ordering::SeqCst)),
                "cancel query by user"
            );
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn execute(&mut self, statement: Statement) -> Result<Outcome> {
        let settings = self.server.cluster.lock().settings;
        let names = Names::new(&settings, self.has_unicode_names());
        self.authorize(&statement)?;
        self.stall(&statement)?;
        match statement {
            Statement::Select(select) => {
                let rows = self.select(select)?;
                let is_short = self.server.cluster.lock().settings.short_floats;
                return Ok(Outcome::Rows(if is_short {
                    rows.with_short_floats()?
                } else {
                    rows
                }));
            }
            Statement::Show(show) => return self.show(show).map(Outcome::Rows),
            Statement::Use(name) => return self.use_database(&name),
            Statement::Write(name, change) => {
                let outcome = self
                    .target(&name, names)?
                    .apply(&mut self.server.cluster.lock(), change);
                self.seen = Seen::now(&self.server.cluster.lock());
                return outcome;
            }
            Statement::Insert(name, columns, select) => {
                let selected = self.select(select)?;
                return self.target(&name, names)?.insert(
                    &mut self.server.cluster.lock(),
                    &columns,
                    &selected,
                );
            }
            Statement::View(name, definition) => {
                views::define(
                    &mut self.server.cluster.lock(),
                    self.resolve(&name.database)?,
                    &name.table,
                    definition,
                )?;
            }
            Statement::CreateUser(user) => {
                self.server.cluster.lock().readers.entry(user).or_default();
            }
            Statement::CreateAccount { user, password } => {
                self.server.cluster.lock().accounts.create(user, password)?
            }
            Statement::GrantOnDatabase {
                privileges,
                database,
                user,
            } => {
                self.server
                    .cluster
                    .lock()
                    .accounts
                    .grant(&user, &database, &privileges)?;
            }
            Statement::Grant(name, user) => {
                let readers = &mut self.server.cluster.lock().readers;
                let grants = readers
                    .get_mut(&user)
                    .with_context(|| format!("user '{user}'@'%' does not exist"))?;
                grants.push((self.resolve(&name.database)?.to_owned(), name.table));
            }
            Statement::Set { name, value } => self.set(&name, &value)?,
            Statement::Sync => self.seen = Seen::now(&self.server.cluster.lock()),
            Statement::ShowProcesses => {
                return Ok(Outcome::Rows(
                    self.server
                        .processes
                        .lock()
                        .show(&self.process, settings.profile),
                ));
            }
            Statement::Kill { id, whole_session } => {
                self.server
                    .processes
                    .lock()
                    .kill(&self.process, id, whole_session)?
            }
            Statement::CreateDatabase {
                name,
                if_not_exists,
            } => {
                names.check_database(&name)?;
                let databases = &mut self.server.cluster.lock().databases;
                ensure!(
                    if_not_exists || !databases.contains_key(&name),
                    "Can't create database '{name}'; database exists"
                );
                databases
                    .entry(name)
                    .or_insert_with(|| Database::new(&settings));
            }
            Statement::DropDatabase {
                name,
                if_exists,
                force,
            } => {
                let mut cluster = self.server.cluster.lock();
                if !if_exists || cluster.databases.contains_key(&name) {
                    cluster.drop_database(&name, force)?;
                }
            }
        }
        Ok(Outcome::DONE)
    }

    fn authorize(&self, statement: &Statement) -> Result<()> {
        let accounts = &self.server.cluster.lock().accounts;
        if accounts.password(&self.user).is_none() {
            let only_reads = matches!(
                statement,
                Statement::Select(_) | Statement::Set { .. } | Statement::Use(_)
            );
            ensure!(
                self.user == USER || only_reads,
                not_modelled("any statement but SELECT from a user with no password")
            );
            return Ok(());
        }
        for need in privileges::needed(statement)
            .context(not_modelled("this statement from any user but root"))?
        {
            let database = need
                .database
                .or(self.database.as_deref())
                .unwrap_or_default();
            ensure!(
                accounts.has_any(&self.user, database, need.privileges),
                need.refusal(&self.user, database)
            );
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let switch = || match value {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => bail!("Variable '{name}' can't be set to the value of '{value}'"),
        };
        match (name, value) {
            ("enable_unicode_name_support", _) => self.unicode_names = Some(switch()?),
            ("delete_without_partition", _) => self.delete_without_partition = switch()?,
            // No statement here takes long enough to be ended.
            ("query_timeout" | "insert_timeout", seconds)
                if seconds.parse::<i32>().is_ok_and(|seconds| seconds > 0) => {}
            ("names", "utf8" | "utf8mb4") => {}
            _ => bail!(not_modelled(format_args!("setting '{name}' to '{value}'"))),
        }
        Ok(())
    }

    fn resolve<'a>(&'a self, database: &'a Option<String>) -> Result<&'a str> {
        database
            .as_deref()
            .or(self.database.as_deref())
            .context("No database selected")
    }

    fn target<'a>(&'a self, name: &'a TableName, names: Names) -> Result<write::Target<'a>> {
        let database = self.resolve(&name.database)?;
        Ok(write::Target {
            database,
            table: &name.table,
            names,
            session_database: self.database.as_deref(),
            delete_without_partition: self.delete_without_partition,
        })
    }

    fn select(
        &self,
        Select {
            is_distinct,
            items,
            from,
            selection,
        }: Select,
    ) -> Result<Relation> {
        let source = match from {
            None => Relation::one_empty_row(),
            Some(TableName { database, table }) => match self.resolve(&database)? {
                "information_schema" => {
                    show::information_schema(&self.server.cluster.lock(), &table)?
                }
                database => {
                    let mut cluster = self.server.cluster.lock();
                    let name = (database.to_owned(), table);
                    let is_allowed = cluster
                        .readers
                        .get(&self.user)
                        .is_none_or(|grants| grants.contains(&name));
                    ensure!(
                        is_allowed,
                        "SELECT command denied to user '{}' for table '{}'",
                        self.user,
                        name.1
                    );
                    views::read(
                        &mut cluster,
                        database,
                        &name.1,
                        selection.condition.as_ref(),
                    )?
                }
            },
        };
        ensure!(
            !is_distinct || selection.limit.is_none(),
            not_modelled("DISTINCT with LIMIT")
        );
        let rows = source.select(items, selection, self.profile(), |item| self.lookup(item))?;
        Ok(if is_distinct { rows.distinct() } else { rows })
    }

    fn lookup(&self, item: &Item) -> Result<Option<String>> {
        let (Item::Variable(name) | Item::Function(name)) = item else {
            return Ok(None);
        };
        Ok(Some(
            match (matches!(item, Item::Function(_)), name.as_str()) {
                (true, "database") => return Ok(self.database.clone()),
                (true, "user") => format!("'{}'@'127.0.0.1'", self.user),
                (_, "version") => SERVER_VERSION.to_owned(),
                (false, "version_comment") => {
                    let settings = self.server.cluster.lock().settings;
                    format!(
                        "{}{}",
                        settings.profile.version_comment(),
                        if settings.cloud_mode {
                            " (Cloud Mode)"
                        } else {
                            ""
                        }
                    )
                }
                (false, "max_allowed_packet") => crate::mysql::MAX_MESSAGE_BYTES.to_string(),
                (false, "wait_timeout") => "28800".to_owned(),
                (false, "lower_case_table_names") => self
                    .server
                    .cluster
                    .lock()
                    .settings
                    .lower_case_table_names
                    .to_string(),
                (false, "enable_unicode_name_support") => {
                    u8::from(self.has_unicode_names()).to_string()
                }
                (false, _) if self.profile() == Profile::V4 => {
                    bail!("Unsupported system variable: {name}")
                }
                (false, _) => bail!("Unknown system variable '{name}'"),
                (true, _) => bail!(not_modelled(format_args!("the function {name}"))),
            },
        ))
    }

    fn show(&self, what: Show) -> Result<Relation> {
        let mut cluster = self.server.cluster.lock();
        let settings = cluster.settings;
        let old_spellings = settings.old_desc_spellings;
        let bare_decimals = cluster.settings.bare_decimals;
        let mut schema = |name: &TableName| -> Result<_> {
            if let Some(stale) = self.seen.schema(self.resolve(&name.database)?, &name.table) {
                return Ok(stale);
            }
            Ok(cluster
                .database(self.resolve(&name.database)?)?
                .table(&name.table)?
                .schema
                .clone())
        };
        Ok(match what {
            Show::Describe(name) => show::describe(&*schema(&name)?, old_spellings, bare_decimals),
            Show::DescribeAll(name) => {
                let schema = schema(&name)?;
                let stored = cluster
                    .database(self.resolve(&name.database)?)?
                    .stored_name(&name.table);
                show::describe_all(&stored, &schema, settings.profile)
            }
            Show::ViewStates(database) => views::states(&mut cluster, &database)?,
            Show::FullColumns(name) => show::full_columns(&*schema(&name)?),
            Show::CreateTable(name) => {
                let database = cluster.database(self.resolve(&name.database)?)?;
                let (stored, table) = (
                    database.stored_name(&name.table),
                    database.table(&name.table)?,
                );
                let sql = print::create_table(&stored, &table.schema, &table.ranges, &settings);
                Relation::of_text(["Table", "Create Table"], [[Some(stored), Some(sql)]])
            }
            Show::Partitions(name) => show::partitions(
                &name.table,
                cluster
                    .database(self.resolve(&name.database)?)?
                    .table(&name.table)?,
            ),
            Show::RecycleBin => {
                let names = cluster
                    .databases
                    .values()
                    .flat_map(|database| &database.recycled);
                Relation::of_text(
                    ["Type", "Name"],
                    names.map(|name| [Some("Table".to_owned()), Some(name.clone())]),
                )
            }
            Show::Databases => {
                let is_visible =
                    |name: &&String| cluster.accounts.has_any(&self.user, name, &PRIVILEGES);
                show::names("Database", cluster.databases.keys().filter(is_visible))
            }
            Show::Tables(database) => {
                let name = self.resolve(&database)?;
                let is_visible = cluster.accounts.has_any(&self.user, name, &PRIVILEGES);
                let database = cluster.database(name)?;
                let tables = database.tables.keys().chain(database.views.keys());
                show::names(&format!("Tables_in_{name}"), tables.filter(|_| is_visible))
            }
            Show::Jobs(database, selection) => {
                let name = self.resolve(&database)?;
                let is_visible = cluster.accounts.has_any(&self.user, name, &["ALTER_PRIV"]);
                let jobs = &cluster.database(name)?.jobs;
                show::jobs(if is_visible { jobs } else { &[] }).narrow(selection)?
            }
        })
    }
}
