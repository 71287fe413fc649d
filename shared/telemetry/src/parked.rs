use lockstep_wire::Remark;

use crate::Note;
use crate::metrics::{IntGauge, TABLE_PARKED};

/// Shows a table as parked for as long as it lives.
#[derive(Debug)]
pub struct Parked {
    gauge: IntGauge,
    pub reason: String,
    _note: Note,
}

impl Parked {
    /// Parks the table in `slot`, and logs the reason unless it is already known.
    pub fn set(slot: &mut Option<Self>, service: &str, table: &impl std::fmt::Display, reason: String) {
        if slot.as_ref().is_some_and(|parked| parked.reason == reason) {
            return;
        }
        *slot = None;
        tracing::error!(%table, "table parked: {reason}");
        let gauge = TABLE_PARKED.with_label_values(&[table.to_string().as_str(), service]);
        gauge.set(1);
        *slot = Some(Self { gauge, _note: Note::new(table, Remark::Parked(reason.clone())), reason });
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.gauge.set(0);
    }
}
