//! What follows when Doris refuses a statement.

use lockstep_doris::{NO_TABLETS, SqlError, names};
use lockstep_wire::{Code, SEQUENCE_COLUMN};

use super::guards::view_fixes;
use super::patience::Health;
use super::sending::Sending;
use crate::model::error::{ApplyError, NO_RIGHT};
use crate::model::step::{Operation, Step};
use crate::plan::copy;
use crate::state::replan::replan_refused;

/// Refusals of an ALTER that a new table gets around.
const INEXPRESSIBLE: [&str; 3] = ["default value", "can not change", "literal"];
/// Refusals that a synchronous materialized view causes. After a RENAME, it still asks for the
/// table's former name.
const FROM_VIEW: [&str; 4] = [
    "by mv",
    "materialized",
    "index",
    "does not exist in database",
];
/// Doris has fewer live backends than the table is to have replicas.
const TOO_FEW_ALIVE: &str = "replication num should be less than";
/// It has enough, but too few of them can hold a replica.
const TOO_FEW_SUITABLE: &str = "Failed to find enough backend";
/// The causes among its details that pass, unlike a compute node, a shared host or a tag.
const PASSING: [&str; 4] = ["isAlive=false", "black list", "capExceedLimit=", "bad="];

/// Judges a refusal, and changes or forgets the table's plan if another could pass.
pub async fn handle(
    sending: &Sending<'_>,
    step: &Step,
    statement: &str,
    message: &str,
    was_second_try: bool,
) -> ApplyError {
    let sink = sending.sink;
    // An earlier try or an earlier plan has made the table, and the next try finds it.
    if matches!(step.operation, Operation::Create(_))
        && let Ok(Some(mark)) = sink.sql.column_comment(&step.table, SEQUENCE_COLUMN).await
        && mark == sink.owner
    {
        return SqlError::Deferred(message.into()).into();
    }
    let health = Health::of(&sink.frontend).await;
    let is_count_ours = sink.config.replication.is_none() && health == Health::Whole;
    if let Some(fewer) = with_fewer_replicas(step, message).filter(|_| is_count_ours) {
        sink.store.with(sending.table, sending.name, |stored| {
            if let Some(next) = stored.plan.as_mut().and_then(|plan| plan.steps.first_mut()) {
                *next = fewer;
            }
        });
        return ApplyError::Outage(format!(
            "the table gets one replica less, because Doris answered {message:?}"
        ));
    }
    let error = explain(sending, step, statement, message, health).await;
    // A snapshot's begin checks what the earlier steps left, and until then the plan shows that
    // there were some.
    if !matches!(error, ApplyError::NeedsSnapshot(_)) {
        sink.store.with(sending.table, sending.name, |stored| {
            replan_refused(stored, was_second_try)
        });
    }
    error
}

/// Doris's list of backends does not tell which of them can hold a replica, so only a refusal does.
fn with_fewer_replicas(step: &Step, message: &str) -> Option<Step> {
    let Operation::Create(new) = &step.operation else {
        return None;
    };
    let is_lasting =
        message.contains(TOO_FEW_SUITABLE) && !PASSING.iter().any(|cause| message.contains(cause));
    if !is_lasting || new.replication <= 1 || !new.follows_replication() {
        return None;
    }
    let mut fewer = new.clone();
    fewer.replication -= 1;
    Some(Operation::Create(fewer).on(&step.table))
}

async fn explain(
    sending: &Sending<'_>,
    step: &Step,
    statement: &str,
    message: &str,
    health: Health,
) -> ApplyError {
    let sql = &sending.sink.sql;
    let alters_a_type = matches!(
        step.operation,
        Operation::AddColumn { .. } | Operation::ModifyColumns { .. }
    );
    if alters_a_type
        && INEXPRESSIBLE
            .iter()
            .any(|text| message.to_lowercase().contains(text))
    {
        return ApplyError::NeedsSnapshot(format!("Doris refused the ALTER: {message:?}"));
    }
    let fills_a_copy = matches!(step.operation, Operation::Copy { .. })
        && names::is_scratch_table(copy::PURPOSE, &step.changed_table());
    if fills_a_copy && !message.contains(NO_RIGHT) {
        return ApplyError::NeedsSnapshot(format!("Doris refused to copy the table: {message:?}"));
    }
    // A repeated RENAME or DROP takes a missing table as done, and the next change finds that it is
    // not there.
    let needs_table = !matches!(
        step.operation,
        Operation::CreateDatabase
            | Operation::Create { .. }
            | Operation::Drop
            | Operation::Rename { .. }
    );
    if needs_table && matches!(sql.describe(&step.table).await, Ok(None)) {
        return ApplyError::NeedsSnapshot(format!("Doris table {} is gone", step.table));
    }
    let answer = format!("Doris answered {message:?} to {statement:?}");
    // Releases word a view's objection differently, and some do not name the view.
    if FROM_VIEW.iter().any(|text| message.contains(text))
        && let Ok(Some(fixes)) = view_fixes(sql, &step.table).await
    {
        return ApplyError::NeedsOperator(
            Code::WouldLoseAdditions.with(format!("{answer}. The table must change, {fixes}")),
        );
    }
    judge(&step.operation, message, &answer, health)
}

/// A cause that cannot pass by itself parks the table at once.
fn judge(operation: &Operation, message: &str, answer: &str, health: Health) -> ApplyError {
    let fix = match operation {
        _ if message.contains(NO_RIGHT) => {
            return ApplyError::NeedsOperator(Code::RightMissing.with(format!(
                "{answer}; give doris.user that right, and it is tried again"
            )));
        }
        Operation::Create(new)
            if message.contains(TOO_FEW_ALIVE) || message.contains(TOO_FEW_SUITABLE) =>
        {
            let setting = if new.follows_replication() {
                "doris.replication"
            } else {
                "replication_num in table.properties"
            };
            format!("add backends that can hold a replica, or lower {setting}")
        }
        Operation::Create(_) | Operation::Copy { rows: None, .. } => {
            "remove that cause in Doris, or in the table's settings".into()
        }
        _ => "remove that cause in Doris, and the statement is tried again".into(),
    };
    if matches!(operation, Operation::Create(_))
        && health == Health::Whole
        && !message.contains(NO_TABLETS)
    {
        ApplyError::NeedsOperator(Code::StatementRefused.with(format!("{answer}; {fix}")))
    } else {
        ApplyError::Refused(format!("{answer}; {fix}"))
    }
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;

    use super::*;
    use crate::model::layout::for_test;
    use crate::model::new_table::NewTable;

    fn create(replication: usize) -> Step {
        let layout = for_test("id INT", &Default::default());
        Operation::Create(NewTable {
            layout,
            buckets: 1,
            replication,
            inherited: None,
        })
        .on(&TableName::new("d", "t"))
    }

    #[test]
    fn replicas_are_given_up_only_for_a_cause_that_lasts() {
        let refusal = |detail| {
            format!("{TOO_FEW_SUITABLE}, please check. Backends details: [backendId=1, {detail}]")
        };
        let compute_node = refusal("isComputeNode=true, exclude it");
        assert_eq!(
            with_fewer_replicas(&create(3), &compute_node),
            Some(create(2))
        );
        assert_eq!(with_fewer_replicas(&create(1), &compute_node), None);
        for passing in [
            "isAlive=false, exclude it",
            "hdd disks count={capExceedLimit=1,}",
        ] {
            assert_eq!(with_fewer_replicas(&create(3), &refusal(passing)), None);
        }
        assert_eq!(with_fewer_replicas(&create(3), TOO_FEW_ALIVE), None);
    }

    #[test]
    fn only_a_cause_that_cannot_pass_parks_at_once() {
        let parks = |operation: &Operation, message, health| {
            matches!(
                judge(operation, message, "", health),
                ApplyError::NeedsOperator(_)
            )
        };
        assert!(parks(&create(3).operation, TOO_FEW_ALIVE, Health::Whole));
        assert!(!parks(
            &create(3).operation,
            TOO_FEW_ALIVE,
            Health::Degraded
        ));
        assert!(!parks(&create(1).operation, TOO_FEW_ALIVE, Health::Down));
        assert!(!parks(&create(1).operation, NO_TABLETS, Health::Whole));
        assert!(parks(
            &Operation::Truncate,
            "TRUNCATE command denied to user",
            Health::Down
        ));
        assert!(!parks(&Operation::Truncate, "something new", Health::Whole));
    }
}
