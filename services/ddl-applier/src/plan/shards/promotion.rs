//! Calls every shard into a shadow that fits them all, and puts it in place once they are there.

use lockstep_doris::names;
use lockstep_wire::Request;

use super::fit::SharedTable;
use super::group::{Group, Sibling, is_excluded};
use crate::model::error::{ApplyError, foreign};
use crate::model::layout::Encoding;
use crate::model::step::Operation;
use crate::model::tables::TargetTables;
use crate::plan::draft::Draft;
use crate::plan::retention::carry::{Carried, Matching, cannot_carry};

const REASON: &str = "the table that it shares is being rebuilt";

/// It also hands the draft what has become of the departed shards.
pub fn promote(group: &mut Group, draft: &mut Draft) -> Result<(), ApplyError> {
    let own = draft.then.target().cloned();
    if let Some(shadow) = group
        .successor(own.as_ref().map(|own| &own.layout))
        .cloned()
    {
        group.ask_for(|sibling| !sibling.loads_into(&shadow.name), REASON);
        let is_elsewhere = own.is_some_and(|own| own.name != shadow.name);
        if is_elsewhere {
            ask_for_own(group, draft, REASON);
        }
        let is_there = |sibling: &Sibling| {
            !sibling.is_followed || sibling.loads_into(&shadow.name) && sibling.is_filled()
        };
        let is_filled = draft
            .then
            .shard
            .as_ref()
            .is_none_or(|shard| shard.filled_at.is_some());
        if !is_elsewhere && is_filled && group.siblings.iter().all(is_there) {
            carry_departed(group, draft, &shadow)?;
            replace_live(group, draft, &shadow)?;
            draft.then.go_live();
            refresh_namesakes(group, draft);
        }
    }
    draft.departed.clone_from(&group.departed);
    Ok(())
}

fn ask_for_own(group: &mut Group, draft: &Draft, reason: &str) {
    group.requests.push(Request::Rebuild {
        table: draft.change.table,
        version: draft.change.version,
        reason: reason.into(),
    });
}

/// A shard's row replaces a departed namesake's in another partition as it is loaded. The shadow had
/// none of the namesake's rows then, so the shard is loaded once more.
fn refresh_namesakes(group: &mut Group, draft: &Draft) {
    const REASON: &str = "an earlier shard of its name may have its keys in other partitions";
    let Some(departed) = group.departed_in(&group.name).cloned() else {
        return;
    };
    if !departed.table.layout.can_hold_key_twice() {
        return;
    }
    let is_namesake = |tables: &TargetTables| {
        let shard = tables.shard.as_ref();
        shard.is_some_and(|shard| departed.origins.contains_key(&shard.origin))
    };
    group.ask_for(|sibling| is_namesake(&sibling.stored.targets), REASON);
    if is_namesake(&draft.then) {
        ask_for_own(group, draft, REASON);
    }
}

/// No row of theirs changes any more, so the copy can wait until now.
fn carry_departed(
    group: &mut Group,
    draft: &mut Draft,
    shadow: &SharedTable,
) -> Result<(), ApplyError> {
    let (Some(mut departed), Some(live)) = (group.departed_in(&group.name).cloned(), group.live())
    else {
        return Ok(());
    };
    // An excluded column is gone, and masked values say nothing in a column that has lost its mask.
    departed.table.layout.columns.retain(|was| {
        let now = shadow.layout.like(&was.name);
        let is_gone = now.is_none() && is_excluded(draft, &was.name);
        let is_unmasked = matches!(was.encoding, Encoding::Masked(_))
            && now.is_some_and(|now| now.encoding != was.encoding);
        was.key || live.find(&was.name).is_some() && !is_gone && !is_unmasked
    });
    let layout = departed.added_to(shadow.layout.clone());
    let mut room = shadow.fit(&layout);
    for rows in departed.rows() {
        let columns = Carried::between(&departed.table.layout, &layout, Matching::ByName);
        let (Some(operations), Some(columns)) = (&mut room, columns) else {
            return Err(cannot_carry(
                &live.name,
                "keep_on or table.soft_delete",
                &rows,
            ));
        };
        draft
            .steps
            .extend(operations.drain(..).map(|it| it.on(&shadow.name)));
        draft
            .steps
            .push(columns.copy(&live.name, &shadow.name, rows));
    }
    departed.table.layout = layout;
    group.departed = Some(departed);
    Ok(())
}

fn replace_live(group: &Group, draft: &mut Draft, shadow: &SharedTable) -> Result<(), ApplyError> {
    let name = &group.name;
    if let Some(live) = group.live() {
        let configured = draft.context.configured(Some(&live.layout), &shadow.layout);
        draft.steps.push(
            Operation::Replace {
                live: name.table.clone(),
                configured,
            }
            .on(&shadow.name),
        );
        return Ok(());
    }
    if group.is_name_taken {
        if draft.then.adopted.is_none() {
            return Err(foreign(name));
        }
        // After a swap, the other shards' loads to the shadow's name would land in the original.
        let aside = names::kept_table(name, "original", draft.sequence);
        draft
            .steps
            .push(Operation::Rename { to: aside.table }.on(name));
    }
    draft.steps.push(
        Operation::Rename {
            to: name.table.clone(),
        }
        .on(&shadow.name),
    );
    Ok(())
}
