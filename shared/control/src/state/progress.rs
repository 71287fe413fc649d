//! The rules by which the applier and the commands tell how far a sink has come with a table.

use lockstep_wire::Sequence;

use super::replay::Replay;

/// A table's state in a sink, whether it is stored or in the applier's memory.
pub trait TableProgress {
    /// The sink was made without the rows below it, or with `NEVER` without the table.
    fn since(&self) -> Sequence;

    fn watermark(&self) -> Sequence;

    fn replay(&self) -> Option<&Replay>;

    fn is_left_out(&self) -> bool {
        self.since() == Sequence::NEVER
    }

    /// Whether a later change has the writers discard rows that the sink was to have.
    fn has_watermark_above(&self, sequence: Sequence) -> bool {
        self.watermark() > sequence.max(self.since())
    }

    fn is_replaying(&self) -> bool {
        self.replay().is_some_and(Replay::is_running)
    }
}
