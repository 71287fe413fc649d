//! A plan and its steps, as they are stored.

use std::ops::Range;

use lockstep_control::Outcome;
use lockstep_table::TableName;
use lockstep_wire::Sequence;
use serde::{Deserialize, Serialize};

use super::layout::StoredLayoutColumn;
use super::new_table::StoredNewTable;
use super::tables::{StoredDeparted, StoredTargetTables};
use crate::model::additions::Configured;
use crate::model::plan::Plan;
use crate::model::selection::Selection;
use crate::model::step::{Operation, Step};

#[derive(Serialize, Deserialize)]
pub struct StoredPlan {
    steps: Vec<StoredStep>,
    then: StoredTargetTables,
    outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    departed: Option<StoredDeparted>,
}

impl From<Plan> for StoredPlan {
    fn from(plan: Plan) -> Self {
        Self {
            steps: plan.steps.into_iter().map(Into::into).collect(),
            then: plan.then.into(),
            outcome: plan.outcome,
            departed: plan.departed.map(Into::into),
        }
    }
}

impl From<StoredPlan> for Plan {
    fn from(stored: StoredPlan) -> Self {
        Self {
            steps: stored.steps.into_iter().map(Into::into).collect(),
            then: stored.then.into(),
            outcome: stored.outcome,
            departed: stored.departed.map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredStep {
    table: TableName,
    operation: StoredOperation,
}

impl From<Step> for StoredStep {
    fn from(step: Step) -> Self {
        Self {
            table: step.table,
            operation: step.operation.into(),
        }
    }
}

impl From<StoredStep> for Step {
    fn from(stored: StoredStep) -> Self {
        Self {
            table: stored.table,
            operation: stored.operation.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredOperation {
    CreateDatabase,
    Create(StoredNewTable),
    Drop,
    Truncate,
    Rename {
        to: String,
    },
    Replace {
        live: String,
        #[serde(default)]
        configured: StoredConfigured,
    },
    Swap {
        live: String,
        mark: String,
        #[serde(default)]
        configured: StoredConfigured,
    },
    Sweep {
        rows: StoredSelection,
    },
    Copy {
        to: String,
        #[serde(default)]
        to_database: Option<String>,
        columns: Vec<String>,
        #[serde(default)]
        computed: Vec<(String, String)>,
        rows: Option<StoredSelection>,
    },
    AddColumn {
        column: StoredLayoutColumn,
        after: String,
    },
    DropColumn {
        name: String,
    },
    RenameColumn {
        from: String,
        to: String,
    },
    ModifyColumns {
        columns: Vec<StoredLayoutColumn>,
    },
    Reorder {
        names: Vec<String>,
    },
    CommentColumn {
        name: String,
        comment: String,
    },
    CommentTable {
        comment: String,
    },
}

impl From<Operation> for StoredOperation {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::CreateDatabase => Self::CreateDatabase,
            Operation::Create(table) => Self::Create(table.into()),
            Operation::Drop => Self::Drop,
            Operation::Truncate => Self::Truncate,
            Operation::Rename { to } => Self::Rename { to },
            Operation::Replace { live, configured } => Self::Replace {
                live,
                configured: configured.into(),
            },
            Operation::Swap {
                live,
                mark,
                configured,
            } => Self::Swap {
                live,
                mark,
                configured: configured.into(),
            },
            Operation::Sweep { rows } => Self::Sweep { rows: rows.into() },
            Operation::Copy {
                to,
                to_database,
                columns,
                computed,
                rows,
            } => Self::Copy {
                to,
                to_database,
                columns,
                computed,
                rows: rows.map(Into::into),
            },
            Operation::AddColumn { column, after } => Self::AddColumn {
                column: column.into(),
                after,
            },
            Operation::DropColumn { name } => Self::DropColumn { name },
            Operation::RenameColumn { from, to } => Self::RenameColumn { from, to },
            Operation::ModifyColumns { columns } => Self::ModifyColumns {
                columns: columns.into_iter().map(Into::into).collect(),
            },
            Operation::Reorder { names } => Self::Reorder { names },
            Operation::CommentColumn { name, comment } => Self::CommentColumn { name, comment },
            Operation::CommentTable { comment } => Self::CommentTable { comment },
        }
    }
}

impl From<StoredOperation> for Operation {
    fn from(stored: StoredOperation) -> Self {
        match stored {
            StoredOperation::CreateDatabase => Self::CreateDatabase,
            StoredOperation::Create(table) => Self::Create(table.into()),
            StoredOperation::Drop => Self::Drop,
            StoredOperation::Truncate => Self::Truncate,
            StoredOperation::Rename { to } => Self::Rename { to },
            StoredOperation::Replace { live, configured } => Self::Replace {
                live,
                configured: configured.into(),
            },
            StoredOperation::Swap {
                live,
                mark,
                configured,
            } => Self::Swap {
                live,
                mark,
                configured: configured.into(),
            },
            StoredOperation::Sweep { rows } => Self::Sweep { rows: rows.into() },
            StoredOperation::Copy {
                to,
                to_database,
                columns,
                computed,
                rows,
            } => Self::Copy {
                to,
                to_database,
                columns,
                computed,
                rows: rows.map(Into::into),
            },
            StoredOperation::AddColumn { column, after } => Self::AddColumn {
                column: column.into(),
                after,
            },
            StoredOperation::DropColumn { name } => Self::DropColumn { name },
            StoredOperation::RenameColumn { from, to } => Self::RenameColumn { from, to },
            StoredOperation::ModifyColumns { columns } => Self::ModifyColumns {
                columns: columns.into_iter().map(Into::into).collect(),
            },
            StoredOperation::Reorder { names } => Self::Reorder { names },
            StoredOperation::CommentColumn { name, comment } => {
                Self::CommentColumn { name, comment }
            }
            StoredOperation::CommentTable { comment } => Self::CommentTable { comment },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredSelection {
    #[serde(flatten)]
    range: Range<Sequence>,
    #[serde(default)]
    origin: Option<String>,
    #[serde(default)]
    deleted: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    also: Vec<Sequence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    except: Vec<Sequence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    condition: Option<String>,
}

impl From<Selection> for StoredSelection {
    fn from(selection: Selection) -> Self {
        Self {
            range: selection.range,
            origin: selection.origin,
            deleted: selection.deleted,
            also: selection.also,
            except: selection.except,
            condition: selection.condition,
        }
    }
}

impl From<StoredSelection> for Selection {
    fn from(stored: StoredSelection) -> Self {
        Self {
            range: stored.range,
            origin: stored.origin,
            deleted: stored.deleted,
            also: stored.also,
            except: stored.except,
            condition: stored.condition,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredConfigured {
    properties: Vec<String>,
    partitions: bool,
}

impl From<Configured> for StoredConfigured {
    fn from(configured: Configured) -> Self {
        Self {
            properties: configured.properties,
            partitions: configured.partitions,
        }
    }
}

impl From<StoredConfigured> for Configured {
    fn from(stored: StoredConfigured) -> Self {
        Self {
            properties: stored.properties,
            partitions: stored.partitions,
        }
    }
}
