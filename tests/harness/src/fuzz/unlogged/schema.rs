//! Draws tables that foreign keys join, and tables without a key. No I/O happens here.

use fastrand::Rng;

use super::domains::{Domain, NUMBER, OTHER_KEYS, PART, PAYLOADS, TEXT_KEYS};
use super::kinds::Fallback;
use crate::fuzz::grammar::Kind;

/// The most tables in one chain.
const DEEPEST: usize = 4;
const CASCADE: &str = "CASCADE";
const SET_NULL: &str = "SET NULL";
const RESTRICT: &str = "RESTRICT";

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub domain: Domain,
}

#[derive(Clone)]
pub struct ForeignKey {
    pub columns: Vec<Column>,
    /// The parent's place among the tables.
    pub parent: usize,
    pub referenced: Vec<Column>,
    on_delete: &'static str,
    on_update: &'static str,
}

#[derive(Clone, Default)]
pub struct Table {
    pub name: String,
    /// The columns that belong to no foreign key.
    pub own: Vec<Column>,
    pub foreign_keys: Vec<ForeignKey>,
    pub key: Vec<Column>,
    /// Another unique index, which children may refer to.
    pub unique: Vec<Column>,
    /// The name of a column that comes and goes, while the table has it.
    pub extra: Option<&'static str>,
    depth: usize,
}

impl Column {
    fn new(name: &str, domain: Domain) -> Self {
        Self {
            name: name.to_owned(),
            domain,
        }
    }
}

pub fn names(columns: &[Column]) -> String {
    let names: Vec<_> = columns.iter().map(|it| it.name.as_str()).collect();
    names.join(", ")
}

impl Table {
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = self.own.clone();
        for foreign_key in &self.foreign_keys {
            columns.extend(foreign_key.columns.clone());
        }
        columns
    }

    pub fn is_in_key(&self, column: &Column) -> bool {
        self.key.iter().any(|it| it.name == column.name)
    }

    pub fn is_keyless_and_follows_updates(&self) -> bool {
        self.key.is_empty() && self.foreign_keys.iter().any(|it| it.on_update != RESTRICT)
    }

    pub fn create(&self, tables: &[Table]) -> String {
        let mut parts = Vec::new();
        for column in self.columns() {
            let null = if self.is_in_key(&column) {
                "NOT NULL"
            } else {
                "NULL"
            };
            parts.push(format!("{} {} {null}", column.name, column.domain.sql));
        }
        if !self.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", names(&self.key)));
        }
        if !self.unique.is_empty() {
            parts.push(format!("UNIQUE ({})", names(&self.unique)));
        }
        for it in &self.foreign_keys {
            parts.push(format!(
                "FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {} ON UPDATE {}",
                names(&it.columns),
                tables[it.parent].name,
                names(&it.referenced),
                it.on_delete,
                it.on_update
            ));
        }
        format!("CREATE TABLE {} ({})", self.name, parts.join(", "))
    }
}

/// Each table comes after its parents. `database` is the captured one, and `hidden` is not.
pub fn draw(
    rng: &mut Rng,
    [database, hidden]: &[String; 2],
    fallback: Option<Fallback>,
) -> (Vec<Table>, Vec<Kind>) {
    let mut designer = Designer {
        rng,
        fallback,
        tables: Vec::new(),
        kinds: Vec::new(),
    };
    designer.root();
    let has_middle = matches!(
        fallback,
        Some(Fallback::HiddenMiddle | Fallback::UniqueReference)
    );
    let shortest = if has_middle { 3 } else { 2 };
    for parent in 0..designer.rng.usize(shortest..=DEEPEST) - 1 {
        designer.child(parent);
    }
    for _ in 0..designer.rng.usize(..=2) {
        let parent = designer.any_parent();
        designer.child(parent);
    }
    if fallback == Some(Fallback::NullIntoKeyless) || designer.rng.u8(..4) > 0 {
        designer.join_table();
    }
    if designer.rng.u8(..4) > 0 {
        designer.keyless_table();
    }
    for (place, table) in designer.tables.iter_mut().enumerate() {
        let is_hidden = place == 1 && fallback == Some(Fallback::HiddenMiddle);
        table.name = format!("{}.t{place}", if is_hidden { hidden } else { database });
    }
    (designer.tables, designer.kinds)
}

struct Designer<'a> {
    rng: &'a mut Rng,
    fallback: Option<Fallback>,
    tables: Vec<Table>,
    kinds: Vec<Kind>,
}

impl Designer<'_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn id(&mut self) -> Column {
        let domain = match self.rng.u8(..10) {
            0..=3 => self.pick(&TEXT_KEYS),
            4 => self.pick(&OTHER_KEYS),
            _ => NUMBER,
        };
        Column::new("id", domain)
    }

    fn any_parent(&mut self) -> usize {
        let is_fit = |table: &Table| !table.key.is_empty() && table.depth + 1 < DEEPEST;
        let places = (0..self.tables.len()).filter(|&place| is_fit(&self.tables[place]));
        let places: Vec<_> = places.collect();
        self.pick(&places)
    }

    fn root(&mut self) {
        let mut table = Table::default();
        table.own.push(self.id());
        if self.rng.u8(..4) == 0 {
            table.own.push(Column::new("part", PART));
        }
        table.key = table.own.clone();
        self.add_keyed(table);
    }

    fn child(&mut self, parent: usize) {
        let mut table = Table::default();
        let shape = self.rng.u8(..8);
        let is_identified = shape < 3;
        self.refer(&mut table, parent, !is_identified);
        if is_identified {
            table.key = table.foreign_keys[0].columns.clone();
        }
        let (name, own) = match shape {
            0 => ("one-to-one child", None),
            1 | 2 => (
                "foreign key within the key",
                Some(Column::new("part", PART)),
            ),
            _ => ("child with its own key", Some(self.id())),
        };
        self.kinds.push(("table", name));
        table.own.extend(own.clone());
        table.key.extend(own);
        let other = self.any_parent();
        if other != parent && self.rng.bool() {
            self.kinds.push(("table", "diamond"));
            self.refer(&mut table, other, true);
        }
        self.add_keyed(table);
    }

    fn add_keyed(&mut self, mut table: Table) {
        if self.fallback == Some(Fallback::UniqueReference) {
            table.unique = vec![Column::new("code", NUMBER)];
            table.own.extend(table.unique.clone());
        } else if self.rng.u8(..6) == 0 {
            self.kinds
                .push(("table", "referenced by more than its key"));
            let zone = Column::new("zone", PART);
            table.own.push(zone.clone());
            table.unique = table.key.clone();
            table.unique.push(zone);
        } else if table.key.len() > 1 && self.rng.u8(..4) == 0 {
            self.kinds
                .push(("table", "referenced by a part of its key"));
            table.unique = vec![table.key[0].clone()];
        }
        if table.depth + 1 == DEEPEST {
            self.kinds.push(("table", "fourth of a chain"));
        }
        if self.rng.u8(..5) == 0 {
            self.kinds.push(("table", "self-reference"));
            let foreign_key = self.foreign_key(&table, self.tables.len(), table.key.clone(), true);
            table.foreign_keys.push(foreign_key);
        }
        self.add(table, 1);
    }

    fn join_table(&mut self) {
        self.kinds.push(("table", "child without a key"));
        let mut table = Table::default();
        let is_nulled = self.fallback == Some(Fallback::NullIntoKeyless);
        for _ in 0..self.rng.usize(1..=2) {
            let parent = self.any_parent();
            self.refer(&mut table, parent, is_nulled);
        }
        if is_nulled {
            table.foreign_keys[0].on_delete = SET_NULL;
        }
        self.add(table, 2);
    }

    fn keyless_table(&mut self) {
        self.kinds.push(("table", "many types without a key"));
        self.add(Table::default(), 10);
    }

    fn add(&mut self, mut table: Table, most_payloads: usize) {
        table.own.push(Column::new("v", PART));
        for number in 0..self.rng.usize(..=most_payloads) {
            let domain = self.pick(&PAYLOADS);
            table.own.push(Column::new(&format!("c{number}"), domain));
        }
        self.tables.push(table);
    }

    fn refer(&mut self, table: &mut Table, place: usize, may_set_null: bool) {
        let parent = &self.tables[place];
        table.depth = table.depth.max(parent.depth + 1);
        let referenced = if parent.unique.is_empty() || self.rng.u8(..4) == 0 {
            parent.key.clone()
        } else {
            parent.unique.clone()
        };
        let foreign_key = self.foreign_key(table, place, referenced, may_set_null);
        table.foreign_keys.push(foreign_key);
    }

    fn foreign_key(
        &mut self,
        table: &Table,
        parent: usize,
        referenced: Vec<Column>,
        may_set_null: bool,
    ) -> ForeignKey {
        let mut actions = vec![CASCADE; 3];
        if may_set_null {
            actions.push(SET_NULL);
        }
        let on_delete = self.pick(&actions);
        actions.push(RESTRICT);
        let on_update = self.pick(&actions);
        self.kinds
            .extend([("on delete", on_delete), ("on update", on_update)]);
        if referenced.len() > 1 {
            self.kinds.push(("table", "composite foreign key"));
        }
        if referenced.iter().any(|it| !it.domain.spellings.is_empty()) {
            self.kinds.push(("table", "foreign key of text"));
        }
        let mut columns = Vec::new();
        for (place, column) in referenced.iter().enumerate() {
            let name = format!("f{}_{place}", table.foreign_keys.len());
            columns.push(Column::new(&name, column.domain));
        }
        ForeignKey {
            columns,
            parent,
            referenced,
            on_delete,
            on_update,
        }
    }
}
