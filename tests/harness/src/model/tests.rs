use super::*;

/// A story on tables that have the columns `id`, `day` and `phone`, and the Doris to hold against
/// it.
struct Case(Model);

fn row(day: &str, phone: &str) -> Row {
    [(DAY, day), ("phone", phone)]
        .map(|(name, value)| (name.to_owned(), Some(value.to_owned())))
        .into()
}

/// Such as `id* day phone: 1 jan a, 2 jan NULL`, where `*` marks the key.
fn found(text: &str) -> Found {
    let (head, rows) = text.split_once(':').unwrap();
    let own = |name: &str| match name.trim_end_matches('*') {
        name @ ("deleted" | "origin") => format!("_lockstep_{name}"),
        name => name.to_owned(),
    };
    let names: Vec<_> = head.split(' ').map(own).collect();
    let value = |text: &str| (text != "NULL").then(|| text.to_owned());
    let read = |row: &str| {
        names
            .iter()
            .cloned()
            .zip(row.split_whitespace().map(value))
            .collect()
    };
    Found {
        key: head
            .split(' ')
            .filter(|name| name.ends_with('*'))
            .map(own)
            .collect(),
        rows: rows
            .split(',')
            .filter(|row| !row.trim().is_empty())
            .map(read)
            .collect(),
        columns: names.into_iter().collect(),
    }
}

fn warehouse(tables: &[(&str, &str)]) -> Warehouse {
    tables
        .iter()
        .map(|(name, text)| ((*name).to_owned(), found(text)))
        .collect()
}

fn keeping(removals: &[Removal]) -> Section {
    Section {
        keep_on: removals.iter().copied().collect(),
        ..Section::of("t")
    }
}

fn soft() -> Section {
    Section {
        soft_delete: true,
        ..Section::of("t")
    }
}

fn masking(mask: Mask) -> Section {
    Section {
        masks: [("phone".to_owned(), mask)].into(),
        ..Section::of("t")
    }
}

impl Case {
    /// Table `t` has the rows 1 and 2, and Doris has caught up.
    fn new(section: Section) -> Self {
        let settings = Settings {
            sections: vec![section],
            hash_key: "key".to_owned(),
            excludes_helpers: true,
        };
        let mut case = Self(Model::new("d", settings));
        case.create("t")
            .insert("t", 1, "jan", "a")
            .insert("t", 2, "jan", "b");
        case.0.conclude(None);
        case
    }

    fn then(&mut self, step: Step) -> &mut Self {
        self.0.apply(&step);
        self
    }

    fn create(&mut self, table: &str) -> &mut Self {
        self.create_with(table, Key::Int)
    }

    fn create_with(&mut self, table: &str, key: Key) -> &mut Self {
        let columns = vec![Column::new(DAY, "DATE"), Column::new("phone", "TEXT")];
        let definition = Definition {
            key,
            columns,
            partitions: (key == Key::Int).then(|| vec![2]),
            foreign_key: None,
        };
        self.then(Step::Create {
            table: table.to_owned(),
            definition,
        })
    }

    fn write(&mut self, table: &str, write: Write) -> &mut Self {
        self.then(Step::Write {
            table: table.to_owned(),
            write,
            logging: Logging::Full,
        })
    }

    fn insert(&mut self, table: &str, id: u32, day: &str, phone: &str) -> &mut Self {
        self.write(table, Write::Insert(vec![(id, row(day, phone))]))
    }

    fn delete(&mut self, table: &str, id: u32) -> &mut Self {
        self.write(table, Write::Delete(vec![id]))
    }

    fn truncate(&mut self) -> &mut Self {
        self.then(Step::Truncate {
            table: "t".to_owned(),
        })
    }

    fn alter(&mut self, change: Change) -> &mut Self {
        self.then(Step::Alter {
            table: "t".to_owned(),
            change,
        })
    }

    fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.then(Step::Rename {
            from: from.to_owned(),
            to: to.to_owned(),
        })
    }

    fn configure(&mut self, section: Section) -> &mut Self {
        self.then(Step::Configure(Settings {
            sections: vec![section],
            ..self.0.settings.clone()
        }))
    }

    #[track_caller]
    fn accepts(&mut self, tables: &[(&str, &str)]) -> &mut Self {
        assert_eq!(self.0.differences(&warehouse(tables), &[]), [""; 0]);
        self
    }

    #[track_caller]
    fn rejects(&mut self, tables: &[(&str, &str)], words: &str) -> &mut Self {
        let differences = self.0.differences(&warehouse(tables), &[]).join("\n");
        assert!(
            differences.contains(words),
            "{words:?} is not in {differences:?}"
        );
        self
    }

    #[track_caller]
    fn sees(&mut self, tables: &[(&str, &str)]) -> &mut Self {
        self.accepts(tables).0.conclude(Some(&warehouse(tables)));
        self
    }
}

#[test]
fn each_way_in_which_doris_can_be_wrong_is_rejected() {
    let right = "id* day phone: 1 jan a, 2 jan b";
    Case::new(Section::of("t"))
        .accepts(&[("t", right)])
        .rejects(&[], "t: Doris has no such table")
        .rejects(&[("t", right), ("u", right)], "u: the table is left over")
        .rejects(&[("t", "id* day phone: 1 jan a")], r#"row "2": missing"#)
        .rejects(
            &[("t", "id* day phone: 1 jan a, 2 jan b, 3 jan c")],
            r#"row "3": extra"#,
        )
        .rejects(
            &[("t", "id* day phone: 1 jan a, 2 jan NULL")],
            r#"phone should be "b" but is NULL"#,
        )
        .rejects(
            &[("t", "id* day phone: 1 jan a, 2 jan b, 2 jan b")],
            "2 rows with its key",
        )
        .rejects(&[("t", "id* day: 1 jan, 2 jan")], "the columns should be")
        .rejects(
            &[("t", "id* day* phone: 1 jan a, 2 jan b")],
            "the key should be",
        );
}

#[test]
fn marked_rows_follow_a_rename_for_as_long_as_the_setting_stands() {
    Case::new(soft())
        .delete("t", 1)
        .rename("t", "u")
        .rejects(
            &[("u", "id* day phone deleted: 2 jan b 0")],
            "missing from Doris (Marked)",
        )
        .rejects(
            &[("u", "id* day phone deleted: 1 jan a 0, 2 jan b 0")],
            "_lockstep_deleted should be",
        )
        .sees(&[("u", "id* day phone deleted: 1 jan a 1, 2 jan b 0")])
        .configure(Section::of("t"))
        .rejects(&[("u", "id* day phone: 1 jan a, 2 jan b")], "extra")
        .accepts(&[("u", "id* day phone: 2 jan b")]);
}

#[test]
fn a_new_row_replaces_a_kept_one_in_another_partition() {
    Case::new(Section {
        partition_unit: Some("day"),
        ..keeping(&[Removal::Truncate])
    })
    .truncate()
    .insert("t", 1, "may", "c")
    .rejects(
        &[("t", "id* day* phone: 1 jan a, 1 may c, 2 jan b")],
        "2 rows with its key",
    )
    .accepts(&[("t", "id* day* phone: 1 may c, 2 jan b")]);
}

#[test]
fn a_deleted_row_is_never_kept_even_during_a_rebuild() {
    Case::new(keeping(&[Removal::Truncate]))
        .alter(Change::WidenKey)
        .delete("t", 2)
        .truncate()
        .rejects(
            &[("t", "id* day phone: 1 jan a, 2 jan b")],
            r#"row "2": extra"#,
        )
        .rejects(&[("t", "id* day phone:")], "missing from Doris (Kept)")
        .accepts(&[("t", "id* day phone: 1 jan a")]);
}

#[test]
fn only_the_partition_that_keep_on_names_is_kept() {
    let step = Step::RemovePartition {
        table: "t".to_owned(),
        bound: 2,
        drops: true,
    };
    let (both, second) = (
        [("t", "id* day phone: 1 jan a, 2 jan b")],
        [("t", "id* day phone: 2 jan b")],
    );
    Case::new(keeping(&[Removal::Truncate]))
        .then(step.clone())
        .rejects(&both, "extra")
        .accepts(&second);
    let mut case = Case::new(keeping(&[Removal::DropPartition]));
    case.then(step)
        .rejects(&second, "missing")
        .sees(&both)
        .truncate()
        .rejects(&both, "extra");
}

#[test]
fn a_row_may_go_unseen_only_while_its_table_waits_for_a_snapshot() {
    let unseen = [("t", "id* day phone deleted: 1 jan a 0, 2 jan b 0")];
    let seen = [(
        "t",
        "id* day phone deleted: 1 jan a 0, 2 jan b 0, 3 jan c 1",
    )];
    Case::new(soft())
        .insert("t", 3, "jan", "c")
        .delete("t", 3)
        .alter(Change::WidenKey)
        .rejects(&unseen, "missing");
    for (first, then, words) in [(&unseen, &seen, "extra"), (&seen, &unseen, "missing")] {
        let mut case = Case::new(soft());
        case.alter(Change::WidenKey)
            .insert("t", 3, "jan", "c")
            .delete("t", 3);
        // Once Doris has shown one of the two, the other is wrong.
        case.accepts(then).sees(first).rejects(then, words);
    }
}

#[test]
fn in_a_cut_over_marked_rows_stay_with_the_name() {
    let (table, helper, old) = ("t".to_owned(), "_t_new".to_owned(), "_t_old".to_owned());
    Case::new(soft())
        .insert("t", 3, "jan", "c")
        .delete("t", 1)
        .then(Step::CreateHelper {
            table: table.clone(),
            helper: helper.clone(),
        })
        .write(
            &helper,
            Write::Copy {
                from: table.clone(),
                without: vec![2],
            },
        )
        .then(Step::CutOver { table, helper, old })
        .rejects(
            &[("t", "id* day phone deleted: 2 jan b 1, 3 jan c 0")],
            r#"row "1": missing"#,
        )
        .rejects(
            &[("t", "id* day phone deleted: 1 jan a 1, 3 jan c 0")],
            r#"row "2": missing"#,
        )
        .accepts(&[(
            "t",
            "id* day phone deleted: 1 jan a 1, 2 jan b 1, 3 jan c 0",
        )]);
}

#[test]
fn in_a_swap_marked_rows_go_with_their_table() {
    let (marked, empty) = (
        "id* day phone deleted: 1 jan a 1, 2 jan b 0",
        "id* day phone deleted:",
    );
    Case::new(soft())
        .delete("t", 1)
        .create("u")
        .then(Step::Swap {
            first: "t".to_owned(),
            second: "u".to_owned(),
        })
        .rejects(&[("t", marked), ("u", empty)], "missing")
        .accepts(&[("t", empty), ("u", marked)]);
}

#[test]
fn a_carried_row_has_null_or_the_default_in_an_added_column() {
    Case::new(keeping(&[Removal::Truncate]))
        .truncate()
        .alter(Change::Add(Column {
            default: Some(("(3 + 4)", "7")),
            ..Column::new("x", "INT")
        }))
        .accepts(&[("t", "id* day phone x: 1 jan a NULL, 2 jan b 7")])
        .rejects(
            &[("t", "id* day phone x: 1 jan a 8, 2 jan b 7")],
            "x should be",
        );
}

#[test]
fn rows_that_do_not_fit_a_rebuild_go_only_if_the_operator_says_so() {
    let mut case = Case::new(keeping(&[Removal::Truncate]));
    assert!(!case.truncate().alter(Change::WidenKey).0.may_park());
    assert!(case.alter(Change::Narrow("phone".to_owned())).0.may_park());
    case.rejects(&[("t", "id* day phone:")], "missing")
        .0
        .accept_loss();
    case.accepts(&[("t", "id* day phone:")]);
}

#[test]
fn dropped_tables_and_columns_are_kept_whole() {
    let (phones, rest) = (
        ("t_columns_1", "id* phone: 1 a, 2 b"),
        "id* day: 1 jan, 2 jan",
    );
    Case::new(keeping(&[Removal::DropTable, Removal::DropColumn]))
        .alter(Change::Drop("phone".to_owned()))
        .rejects(&[("t", rest)], "has not kept the dropped column t.phone")
        .then(Step::Drop {
            table: "t".to_owned(),
        })
        .rejects(
            &[phones, ("t", "id* day: 1 jan")],
            "as the dropped table t: row",
        )
        .accepts(&[phones, ("t", rest)])
        .create("t")
        .rejects(
            &[phones, ("t", "id* day phone:")],
            "has not kept the dropped table t",
        )
        .accepts(&[phones, ("t", "id* day phone:"), ("t_dropped_1", rest)]);
}

#[test]
fn shards_share_a_table_and_remove_only_their_own_rows() {
    Case::new(Section {
        merge_into: Some("all".to_owned()),
        ..Section::of("t*")
    })
    .create("t2")
    .insert("t2", 1, "may", "c")
    .truncate()
    .rejects(&[("all", "id* origin* day phone:")], "missing")
    .accepts(&[("all", "id* origin* day phone: 1 d.t2 may c")]);
}

#[test]
fn rows_of_departed_shards_go_only_for_another_key_and_if_the_operator_says_so() {
    let empty = [("all", "id* origin* day phone:")];
    for name in ["t", "t2"] {
        for (key, fits) in [(Key::Int, true), (Key::Text, false)] {
            let mut case = Case::new(Section {
                pattern: "t*".to_owned(),
                merge_into: Some("all".to_owned()),
                ..keeping(&[Removal::DropTable])
            });
            let table = "t".to_owned();
            assert!(!case.then(Step::Drop { table }).0.may_park());
            assert_eq!(case.create_with(name, key).0.may_park(), !fits);
            case.rejects(&empty, "missing").0.accept_loss();
            if fits {
                case.rejects(&empty, "missing");
            } else {
                assert!(!case.sees(&empty).insert(name, 3, "may", "c").0.may_park());
            }
        }
    }
}

/// The digest is from `openssl dgst -sha256 -hmac key`.
#[test]
fn masks_follow_their_column_and_their_table() {
    let digest = "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8";
    for (mask, wanted) in [
        (Mask::Starred, "id* day p: 3 jan ***".to_owned()),
        (Mask::Hashed, format!("id* day p: 3 jan {digest}")),
        (Mask::Excluded, "id* day: 3 jan".to_owned()),
    ] {
        Case::new(masking(mask))
            .truncate()
            .insert("t", 3, "jan", "The quick brown fox jumps over the lazy dog")
            .alter(Change::Rename {
                from: "phone".to_owned(),
                to: "p".to_owned(),
            })
            .rename("t", "u")
            .rejects(&[("u", "id* day p: 3 jan The")], "should be")
            .accepts(&[("u", &wanted)]);
    }
}

#[test]
fn a_value_is_a_secret_unless_it_was_ever_in_a_column_without_a_mask() {
    let mut case = Case::new(Section::of("t"));
    case.insert("t", 3, "jan", "secret-before")
        .configure(masking(Mask::Starred));
    case.insert("t", 4, "jan", "secret-gone")
        .delete("t", 4)
        .insert("t", 5, "jan", "secret-stays");
    assert!(case.0.secrets().eq(["secret-gone", "secret-stays"]));
    assert!(
        case.configure(Section::of("t"))
            .0
            .secrets()
            .eq(["secret-gone"])
    );
}

#[test]
fn a_stuck_table_excuses_only_itself() {
    let mut case = Case::new(Section::of("t"));
    case.create("u").insert("u", 1, "jan", "c");
    let empty = warehouse(&[("t", "id* day phone:"), ("u", "id* day phone:")]);
    assert_eq!(
        case.0.differences(&empty, &["t".to_owned()]),
        [r#"u: row "1": missing from Doris (Live)"#]
    );
}
