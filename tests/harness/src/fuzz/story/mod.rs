//! One seed's table settings, statements and commands, drawn ahead of the run. No I/O happens here.
//!
//! A story depends only on its seed and its acts, so it is the same in any batch and on any
//! machine.

mod kinds;
mod parents;
mod rows;
mod sections;
mod tables;

use std::collections::BTreeSet;

use fastrand::Rng;

pub use self::kinds::KINDS;
use super::grammar::Kind;
use crate::model::{Key, Logging, Model, Step, Upset};

/// How often a draw may be impossible or unsupported before the story goes on without it.
const TRIES: usize = 30;

/// What a stretch is about. Runs that share a pipeline have the same acts, and go through them
/// together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// The first half runs before the pipeline's first start.
    Start,
    Plain,
    /// Some rows are too long for Doris, or are not text, until the stretch ends.
    BadRows,
    /// The first half runs while the services are down. They come back with other settings.
    Restart {
        changes_hash_key: bool,
    },
    /// MySQL changes without its binlog, and `verify --repair` must find and mend that.
    Repair,
}

/// What faults may do to a stretch.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Harm {
    None,
    Snapshots,
    /// Rows expire in Kafka.
    LostRows,
    /// Capture misses a part of the binlog. The stretch then has no DDL, because nothing says how
    /// that ends.
    LostBinlog,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    /// From before the stretch to its end.
    Pause,
    /// These two come between its halves.
    Resync,
    Replay,
}

pub struct Stretch {
    pub commands: BTreeSet<Command>,
    pub halves: [Vec<Step>; 2],
    /// They mend the bad rows, once the pipeline has met those.
    pub corrections: Vec<Step>,
    pub has_bad_rows: bool,
    pub kinds: Vec<Kind>,
}

pub struct Story {
    pub seed: u64,
    pub database: String,
    /// As it is before the first step.
    pub model: Model,
    pub stretches: Vec<Stretch>,
    /// Renames and writes for a last gap in the binlog. Tables may park after it, but nothing may
    /// leak.
    pub unseen: Vec<Step>,
}

/// The longest text that Doris takes during a stretch. It rises at each stretch's end, which heals
/// some bad rows.
pub fn string_limit(stretch: usize) -> usize {
    1000 * (stretch + 1)
}

impl Story {
    pub fn draw(seed: u64, acts: &[(Act, Harm)]) -> Self {
        let database = format!("story_{seed}");
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let model = Model::new(&database, sections::first_settings(&mut rng, seed));
        let mut author = Author::new(seed, rng, model.clone());
        let stretches = acts
            .iter()
            .enumerate()
            .map(|(index, &(act, harm))| author.stretch(index, act, harm))
            .collect();
        author.unseen_renames();
        Self {
            seed,
            database,
            model,
            stretches,
            unseen: author.steps,
        }
    }
}

/// Draws steps that fit the tables as they are by then.
struct Author {
    seed: u64,
    rng: Rng,
    model: Model,
    /// Makes each value new.
    serial: u32,
    /// The row images that the run's sessions use.
    loggings: &'static [Logging],
    /// Shards can share a table only with the same key.
    shard_key: Key,
    steps: Vec<Step>,
    kinds: Vec<Kind>,
}

impl Author {
    fn new(seed: u64, mut rng: Rng, model: Model) -> Self {
        use Logging::{Full, Minimal, Noblob, Statement};
        let sessions: [&[_]; 6] = [
            &[Full],
            &[Full],
            &[Full, Full, Full, Full, Full, Full, Statement],
            &[Full, Full, Full, Full, Full, Minimal, Noblob],
            &[Minimal],
            &[Noblob, Full],
        ];
        let loggings = pick(&mut rng, &sessions);
        let mut shard_key = pick(
            &mut rng,
            &[Key::Int, Key::Int, Key::Text, Key::Composite, Key::None],
        );
        // Soft deletes need a key. Without one no shard is created, and their masks match nothing.
        let marks_shards = model.settings.matching("s_0").any(|(_, it)| it.soft_delete);
        if shard_key == Key::None && marks_shards {
            shard_key = Key::Int;
        }
        Self {
            seed,
            rng,
            model,
            serial: 0,
            loggings,
            shard_key,
            steps: Vec::new(),
            kinds: Vec::new(),
        }
    }

    fn stretch(&mut self, index: usize, act: Act, harm: Harm) -> Stretch {
        let has_bad_rows = act == Act::BadRows && self.one_in(2);
        let commands = self.commands(act, has_bad_rows);
        if harm >= Harm::LostRows {
            self.push(Step::Expect(Upset::Loss));
        } else if commands.contains(&Command::Resync) {
            self.push(Step::Expect(Upset::Resync));
        } else if harm == Harm::Snapshots {
            self.push(Step::Expect(Upset::Snapshots));
        }
        let allows_ddl = harm != Harm::LostBinlog;
        let long_value = has_bad_rows.then(|| string_limit(index) + 100);
        match act {
            Act::Start => self.first_tables(),
            Act::Repair => self.damage(),
            Act::Restart { changes_hash_key } => {
                self.change_settings(changes_hash_key);
                self.statements(0..4, allows_ddl, None);
            }
            Act::Plain | Act::BadRows => self.statements(3..7, allows_ddl, long_value),
        }
        let first = std::mem::take(&mut self.steps);
        match act {
            Act::Repair => {}
            // DDL that overtakes the first start would leave a table to adopt without its MySQL
            // table.
            Act::Start => self.statements(1..4, false, None),
            _ => self.statements(3..7, allows_ddl, long_value),
        }
        let halves = [first, std::mem::take(&mut self.steps)];
        self.correct_bad_rows(string_limit(index));
        self.model.conclude(None);
        let (corrections, kinds) = (
            std::mem::take(&mut self.steps),
            std::mem::take(&mut self.kinds),
        );
        Stretch {
            commands,
            halves,
            corrections,
            has_bad_rows,
            kinds,
        }
    }

    fn commands(&mut self, act: Act, has_bad_rows: bool) -> BTreeSet<Command> {
        let mut commands = BTreeSet::new();
        if matches!(act, Act::Start | Act::Repair) {
            return commands;
        }
        if self.one_in(8) {
            commands.insert(Command::Resync);
        }
        // A replay of a table that is paused or parked would only wait.
        if self.one_in(5) {
            commands.insert(Command::Pause);
        } else if !has_bad_rows && self.one_in(4) {
            commands.insert(Command::Replay);
        }
        self.kinds
            .extend(commands.iter().map(|&command| kinds::of_command(command)));
        commands
    }

    fn statements(
        &mut self,
        count: std::ops::Range<usize>,
        allows_ddl: bool,
        long_value: Option<usize>,
    ) {
        for _ in 0..self.rng.usize(count) {
            if let Some(length) = long_value.filter(|_| self.one_in(4)) {
                self.attempt(|author| author.bad_row(length));
            } else if allows_ddl && self.rng.u8(..100) < 45 {
                self.attempt(Self::ddl);
            } else {
                self.attempt(Self::dml);
            }
        }
    }

    /// Draws until the steps leave only tables that the settings support.
    fn attempt(&mut self, mut draw: impl FnMut(&mut Self) -> Option<Vec<Step>>) {
        for _ in 0..TRIES {
            let Some(steps) = draw(self) else { continue };
            let mut trial = self.model.clone();
            let is_fit = |step: &Step| {
                trial.apply(step);
                sections::is_supported(&trial)
            };
            if steps.iter().all(is_fit) {
                for step in steps {
                    self.push(step);
                }
                return;
            }
        }
    }

    fn push(&mut self, step: Step) {
        self.kinds.extend(kinds::of_step(&step, &self.model));
        self.model.apply(&step);
        self.steps.push(step);
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }
}

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::Tally;
    use crate::fuzz::stage::Environment;

    fn story(seed: u64) -> Story {
        Story::draw(seed, &Environment::of_seed(seed).acts())
    }

    #[test]
    fn a_seed_always_gives_the_same_story() {
        let told = |seed| {
            format!(
                "{:?}",
                story(seed)
                    .stretches
                    .iter()
                    .map(|it| &it.halves)
                    .collect::<Vec<_>>()
            )
        };
        assert_eq!(told(3), told(3));
        assert_ne!(told(3), told(4));
    }

    #[test]
    fn two_hundred_seeds_draw_every_kind() {
        let mut tally = Tally::of(KINDS);
        for stretch in (1..=200).flat_map(|seed| story(seed).stretches) {
            for kind in stretch.kinds {
                assert!(KINDS.contains(&kind), "{kind:?} is not listed");
                tally.count(kind, 1);
            }
        }
        let undrawn: Vec<_> = tally
            .at_zero()
            .into_iter()
            .filter(|kind| !kind.starts_with("seen"))
            .collect();
        assert_eq!(undrawn, [""; 0]);
    }
}
