//! What the tally counts of stories. The group `seen` is counted by the run, and the others when
//! they are drawn.

use super::Command;
use crate::fuzz::grammar::Kind;
use crate::model::{
    Change, Key, LONGEST_PLAIN_VALUE, Logging, Model, NOT_TEXT, Row, Section, Step, Table, Write,
};

pub const KINDS: &[Kind] = &[
    ("setting", "hash_columns"),
    ("setting", "mask_columns"),
    ("setting", "exclude_columns"),
    ("setting", "yet_to_come"),
    ("setting", "masks_reviewed"),
    ("setting", "merge_into"),
    ("setting", "soft_delete"),
    ("setting", "partition_by"),
    ("setting", "rename"),
    ("setting", "adopt"),
    ("setting", "dead_letters"),
    ("setting", "where and computed"),
    ("keep_on", "truncate"),
    ("keep_on", "drop_partition"),
    ("keep_on", "drop_table"),
    ("keep_on", "drop_column"),
    ("restart", "with another hash key"),
    ("restart", "with other masks"),
    ("restart", "with other shards"),
    ("restart", "with other soft deletes"),
    ("restart", "with other keep_on"),
    ("restart", "with other partitions"),
    ("restart", "with another name"),
    ("restart", "with other dead letters"),
    ("logging", "full image"),
    ("logging", "minimal image"),
    ("logging", "noblob image"),
    ("logging", "statement format"),
    ("logging", "none"),
    ("step", "insert"),
    ("step", "update"),
    ("step", "update a key"),
    ("step", "delete"),
    ("step", "cascade"),
    ("step", "row that Doris refuses"),
    ("step", "row that is not text"),
    ("step", "create"),
    ("step", "create with invalid dates in the key"),
    ("step", "truncate"),
    ("step", "remove a partition"),
    ("step", "add a column"),
    ("step", "drop a column"),
    ("step", "rename a column"),
    ("step", "rename a masked column"),
    ("step", "widen a column"),
    ("step", "narrow a column"),
    ("step", "widen the key"),
    ("step", "add a key"),
    ("step", "create under table.key"),
    ("step", "rename"),
    ("step", "rename out of the filter"),
    ("step", "swap names"),
    ("step", "cut over, helpers captured"),
    ("step", "cut over, helpers excluded"),
    ("step", "drop"),
    ("retained", "through a rename"),
    ("retained", "through a swap"),
    ("retained", "through a cut-over"),
    ("retained", "through an ALTER"),
    ("retained", "through a drop"),
    ("retained", "in a merged table"),
    ("command", "pause and resume"),
    ("command", "resync"),
    ("command", "replay"),
    ("seen", "kept row"),
    ("seen", "marked row"),
    ("seen", "value kept out of Kafka"),
    ("seen", "table that verify repaired"),
    ("seen", "redrive"),
    ("seen", "paused table left alone"),
    ("seen", "flow beside a paused or parked table"),
    ("seen", "misspelt mask"),
    ("seen", "renames in a purged binlog"),
    ("seen", "loss that the operator accepted"),
    ("seen", "second sink"),
    ("seen", "short tombstone and label lives"),
];

pub fn of_command(command: Command) -> Kind {
    match command {
        Command::Pause => ("command", "pause and resume"),
        Command::Resync => ("command", "resync"),
        Command::Replay => ("command", "replay"),
    }
}

/// `model` is as before the step.
pub fn of_step(step: &Step, model: &Model) -> Vec<Kind> {
    let ddl = |name, table: &str, through| {
        let mut kinds = vec![("step", name)];
        if model.table(table).may_retain_rows() {
            kinds.push(("retained", through));
            if model.table(table).policy.merges {
                kinds.push(("retained", "in a merged table"));
            }
        }
        kinds
    };
    match step {
        Step::Create { table, definition } => {
            let settings = model
                .settings
                .matching(table)
                .flat_map(|(_, section)| of_section(section));
            let name = if definition.key == Key::Dated {
                "create with invalid dates in the key"
            } else if definition.key == Key::Chosen {
                "create under table.key"
            } else {
                "create"
            };
            settings.chain([("step", name)]).collect()
        }
        Step::Write {
            table,
            write,
            logging,
        } => {
            let mut kinds = of_write(write, *logging);
            if cascades(step, table, model) {
                kinds.push(("step", "cascade"));
            }
            kinds
        }
        Step::Truncate { .. } => vec![("step", "truncate")],
        Step::RemovePartition { .. } => vec![("step", "remove a partition")],
        Step::Alter { table, change } => ddl(
            of_change(change, model.table(table)),
            table,
            "through an ALTER",
        ),
        Step::Rename { to, .. } if !model.settings.captures(to) => {
            vec![("step", "rename out of the filter")]
        }
        Step::Rename { from, .. } => ddl("rename", from, "through a rename"),
        Step::Swap { first, .. } => ddl("swap names", first, "through a swap"),
        Step::CutOver { table, .. } if model.settings.excludes_helpers => {
            ddl("cut over, helpers excluded", table, "through a cut-over")
        }
        Step::CutOver { table, .. } => {
            ddl("cut over, helpers captured", table, "through a cut-over")
        }
        Step::Drop { table } => ddl("drop", table, "through a drop"),
        Step::Configure(new) => {
            let old = &model.settings;
            let mut kinds = those_that_hold(
                "restart",
                &[("with another hash key", new.hash_key != old.hash_key)],
            );
            kinds.extend(
                old.sections
                    .iter()
                    .zip(&new.sections)
                    .flat_map(|(old, new)| of_new_section(old, new)),
            );
            kinds
        }
        Step::Adopt { .. } => vec![("setting", "adopt")],
        Step::CreateHelper { .. } | Step::Expect(_) => Vec::new(),
    }
}

/// Whether a write to the table changes the rows of another.
fn cascades(step: &Step, table: &str, model: &Model) -> bool {
    let mut after = model.clone();
    after.apply(step);
    let mut pairs = model.tables.iter().zip(&after.tables);
    pairs.any(|(old, new)| old.name != table && old.rows != new.rows)
}

fn those_that_hold(group: &'static str, facts: &[(&'static str, bool)]) -> Vec<Kind> {
    facts
        .iter()
        .filter(|(_, holds)| *holds)
        .map(|&(name, _)| (group, name))
        .collect()
}

fn of_section(section: &Section) -> Vec<Kind> {
    let facts = [
        (
            "yet_to_come",
            section.yet_to_come && !section.masks.is_empty(),
        ),
        ("masks_reviewed", section.masks_reviewed),
        ("merge_into", section.merge_into.is_some()),
        ("soft_delete", section.soft_delete),
        ("partition_by", section.partition_unit.is_some()),
        ("rename", section.renames),
        ("dead_letters", section.dead_letters),
        ("where and computed", section.has_expressions),
    ];
    let mut kinds = those_that_hold("setting", &facts);
    kinds.extend(
        section
            .masks
            .values()
            .map(|mask| ("setting", mask.setting())),
    );
    kinds.extend(
        section
            .keep_on
            .iter()
            .map(|removal| ("keep_on", removal.name())),
    );
    kinds
}

fn of_new_section(old: &Section, new: &Section) -> Vec<Kind> {
    let facts = [
        ("with other masks", old.masks != new.masks),
        ("with other shards", old.merge_into != new.merge_into),
        (
            "with other soft deletes",
            old.soft_delete != new.soft_delete,
        ),
        ("with other keep_on", old.keep_on != new.keep_on),
        (
            "with other partitions",
            old.partition_unit != new.partition_unit,
        ),
        ("with another name", old.renames != new.renames),
        (
            "with other dead letters",
            old.dead_letters != new.dead_letters,
        ),
    ];
    those_that_hold("restart", &facts)
}

fn of_write(write: &Write, logging: Logging) -> Vec<Kind> {
    let (name, rows): (_, Vec<&Row>) = match write {
        Write::Insert(rows) => ("insert", rows.iter().map(|(_, row)| row).collect()),
        Write::Copy { .. } => ("insert", Vec::new()),
        Write::Update {
            id,
            new_id,
            changes,
        } => (
            if id == new_id {
                "update"
            } else {
                "update a key"
            },
            vec![changes],
        ),
        Write::Delete(_) => ("delete", Vec::new()),
    };
    let values = || rows.iter().flat_map(|row| row.values().flatten());
    let facts = [
        (name, true),
        (
            "row that Doris refuses",
            values().any(|value| value.len() > LONGEST_PLAIN_VALUE),
        ),
        (
            "row that is not text",
            values().any(|value| value == NOT_TEXT),
        ),
    ];
    let logging = match logging {
        Logging::Full => "full image",
        Logging::Minimal => "minimal image",
        Logging::Noblob => "noblob image",
        Logging::Statement => "statement format",
        Logging::Unlogged => "none",
    };
    [those_that_hold("step", &facts), vec![("logging", logging)]].concat()
}

fn of_change(change: &Change, table: &Table) -> &'static str {
    match change {
        Change::Add(_) => "add a column",
        Change::Drop(_) => "drop a column",
        Change::Rename { from, .. } if table.policy.masks.contains_key(from) => {
            "rename a masked column"
        }
        Change::Rename { .. } => "rename a column",
        Change::Widen(_) => "widen a column",
        Change::Narrow(_) => "narrow a column",
        Change::WidenKey => "widen the key",
        Change::AddKey => "add a key",
    }
}
