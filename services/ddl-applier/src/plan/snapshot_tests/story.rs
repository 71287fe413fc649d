//! A table's changes, with a Doris that has exactly what the plans have made.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use lockstep_config::Policy;
use lockstep_ddl::{Change, Schema, Session, Statement};
use lockstep_doris::LiveColumn;
use lockstep_table::{Charset, TableDef, TableName};
use lockstep_wire::{
    Action, Cause, SEQUENCE_COLUMN, SchemaVersion, Sequence, TableChange, TableId,
};

use crate::model::error::ApplyError;
use crate::model::layout::Layout;
use crate::model::plan::Plan;
use crate::model::tables::TargetTables;
use crate::plan::change::plan_change;
use crate::plan::context::PlanContext;
use crate::plan::draft::Draft;
use crate::plan::own_table::OwnTable;
use crate::plan::retention::carry::Matching;

pub const KEYED: &str = "id INT NOT NULL, day DATE, v INT, PRIMARY KEY (id)";

static DORIS: LazyLock<lockstep_config::Doris> = LazyLock::new(|| {
    serde_json::from_str(r#"{"query_address": "d:1", "http_address": "d:2", "user": "u"}"#).unwrap()
});

/// What the applier finds in Doris.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    /// Each table has whatever kept and marked rows it can have.
    Full,
    NoRetainedRows,
    ChangedByHand,
    DroppedByHand,
    /// Someone else's table has the name.
    NameTaken,
}

#[derive(Clone)]
pub struct Story {
    pub policy: Policy,
    pub change: TableChange,
    pub targets: TargetTables,
}

impl Schema for Story {
    fn table(&self, _: &TableName) -> Option<&TableDef> {
        Some(&self.change.definition)
    }

    fn database_charset(&self, _: &str) -> Option<&Charset> {
        Some(&self.change.definition.charset)
    }
}

pub fn snapshot_begin(cause: Cause) -> Action {
    Action::SnapshotBegin {
        cause,
        also: Default::default(),
        source_bytes: 0,
    }
}

pub fn described(layout: &Layout) -> Vec<LiveColumn> {
    let column = |name: &str, kind: String, key| LiveColumn {
        name: name.into(),
        described_type: kind,
        key,
        default: None,
    };
    let columns = layout
        .columns
        .iter()
        .map(|it| column(&it.name, it.kind.to_string(), it.key));
    layout.with_sequence(
        columns,
        column(SEQUENCE_COLUMN, "bigint".into(), layout.is_keyless()),
    )
}

/// A plan's outcome and statements, or what is in its way.
pub fn print(plan: &Result<Plan, ApplyError>) -> String {
    let mut text = String::new();
    match plan {
        Ok(plan) => {
            writeln!(
                text,
                "-- {}",
                plan.outcome
                    .map_or("preparation".into(), |outcome| outcome.to_string())
            )
            .unwrap();
            for step in &plan.steps {
                writeln!(text, "{}", step.sql("owner").replace('`', "")).unwrap();
            }
        }
        Err(ApplyError::NeedsSnapshot(reason)) => {
            writeln!(text, "-- needs a snapshot: {reason}").unwrap()
        }
        Err(error) => writeln!(text, "-- parked: {error}").unwrap(),
    }
    text
}

impl Story {
    /// `settings` are the fields of a `[[table]]` section, as JSON.
    pub fn new(id: u64, table: &str, columns: &str, settings: &str) -> Self {
        let name = TableName::new("d", table);
        let section = serde_json::from_str(&format!(r#"{{{settings} "match": "*.*"}}"#)).unwrap();
        let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
        let policy = Policy::of(&name, &[section]);
        let change = TableChange {
            table: TableId(id),
            version: SchemaVersion(0),
            definition: Arc::new(lockstep_ddl::definition(&create, &name, false).unwrap()),
            name,
            topic: String::new(),
            barrier: None,
            action: Action::Create,
            former_names: Vec::new(),
            lives_on: false,
        };
        Self {
            policy,
            change,
            targets: TargetTables::default(),
        }
    }

    /// Each change has its version times 100 as its sequence.
    pub fn sequence(&self) -> Sequence {
        Sequence(u64::from(self.change.version.0) * 100)
    }

    pub fn advance(&mut self, action: Action) {
        let is_first = self.change.version == SchemaVersion(0);
        self.change.barrier = serde_json::from_str(if is_first {
            "null"
        } else {
            r#"{"topic": "", "offsets": []}"#
        })
        .unwrap();
        self.change.version = self.change.version.next();
        self.change.action = action;
    }

    /// Alters the definition, and gives the action that keeps the rows.
    pub fn alter(&mut self, clauses: &str) -> Action {
        let statement = lockstep_ddl::interpret(
            &format!("ALTER TABLE d.t {clauses}"),
            &Session::default(),
            self,
        );
        let Statement::Changes(changes) = statement else {
            panic!("{clauses} is not DDL")
        };
        let Change::Altered {
            definition, fills, ..
        } = &changes[0]
        else {
            panic!("{clauses} is not an ALTER")
        };
        self.change.definition = Arc::new(definition.clone());
        Action::alter(fills.clone())
    }

    pub fn context(&self, all_targets: &[&TargetTables], found: Found) -> PlanContext<'_> {
        let mut context = PlanContext::new(&DORIS, &self.change.name, &self.policy, 1);
        if Matching::after(&self.change.action) == Matching::ById && all_targets.len() == 1 {
            context.altered = self.targets.target().map(|target| target.name.clone());
        }
        if found == Found::NameTaken {
            context.existing = Some(Vec::new());
        }
        for targets in all_targets {
            for doris_table in targets.tables() {
                let is_live = targets.live.as_ref() == Some(doris_table);
                if is_live && found == Found::DroppedByHand {
                    continue;
                }
                let mut columns = described(&doris_table.layout);
                if is_live && found == Found::ChangedByHand {
                    columns.remove(1);
                } else {
                    context.intact.push(doris_table.name.clone());
                }
                if doris_table.name == context.name {
                    context.existing = Some(columns);
                }
                if found != Found::NoRetainedRows && !targets.kept_rows(doris_table).is_empty() {
                    context.with_kept_rows.push(doris_table.name.clone());
                }
                if found != Found::NoRetainedRows
                    && self.policy.soft_delete
                    && doris_table.layout.has_soft_deletes()
                {
                    context.with_deleted.push(doris_table.name.clone());
                }
            }
        }
        context
    }

    pub fn plan(&self, found: Found) -> Result<Plan, ApplyError> {
        plan_change(
            self.draft(&self.context(&[&self.targets], found)),
            &mut OwnTable,
        )
    }

    pub fn draft<'a>(&'a self, context: &'a PlanContext) -> Draft<'a> {
        Draft::new(&self.targets, &self.change, self.sequence(), context)
    }

    /// Applies changes that only set the scene.
    pub fn after(mut self, actions: impl IntoIterator<Item = Action>) -> Self {
        for action in actions {
            self.advance(action);
            self.targets = self.plan(Found::Full).unwrap().then;
        }
        self
    }
}
