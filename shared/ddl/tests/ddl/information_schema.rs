//! Holds a definition against `information_schema`, with no help from the parser.

use lockstep_table::{Column, ColumnType, KeyPart, Members, TableDef, TableName};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

const COLUMNS: &str = "SELECT CONCAT_WS('|', column_name,
        CASE WHEN data_type LIKE '%int' AND data_type NOT LIKE '%point' OR data_type = 'year'
            THEN CONCAT(data_type, IF(column_type LIKE '%unsigned%', ' unsigned', ''))
            WHEN data_type = 'geometrycollection' THEN 'geomcollection'
            ELSE TRIM(TRAILING ' zerofill' FROM CONVERT(column_type USING utf8mb4)) END,
        NULLIF(IF(character_set_name = 'utf8', 'utf8mb3', character_set_name), 'binary'), is_nullable, extra LIKE '%auto_increment%',
        COALESCE(generation_expression, '') <> '', CONVERT(column_comment USING utf8mb4))
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";
const TABLE: &str =
    "SELECT CONCAT_WS('|', SUBSTRING_INDEX(REPLACE(table_collation, 'utf8_', 'utf8mb3_'), '_', 1), table_comment)
    FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
/// MariaDB makes up a prefix for a plain index on a whole TEXT or BLOB, so long ones are not
/// compared.
const INDEXES: &str = "SELECT CONCAT_WS('|', index_name, MAX(non_unique OR column_name IS NULL),
        GROUP_CONCAT(CONCAT_WS(':', column_name, 
            IF(index_type = 'SPATIAL' /*M! OR non_unique AND sub_part >= 255 */, NULL, sub_part)) ORDER BY seq_in_index))
    FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? GROUP BY index_name";
const FOREIGN_KEYS: &str = "SELECT CONCAT_WS('|', constraint_name, referenced_table_schema, k.referenced_table_name,
        GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position),
        delete_rule IN ('CASCADE', 'SET NULL'), update_rule IN ('CASCADE', 'SET NULL'),
        delete_rule = 'SET NULL', update_rule = 'SET NULL', GROUP_CONCAT(column_name ORDER BY ordinal_position))
    FROM information_schema.key_column_usage k
    JOIN information_schema.referential_constraints USING (constraint_schema, constraint_name)
    WHERE constraint_schema = ? AND k.table_name = ? AND k.referenced_table_name IS NOT NULL
    GROUP BY constraint_name, referenced_table_schema, k.referenced_table_name, delete_rule, update_rule";

/// One line for each column, in order, then sorted lines for the rest.
pub async fn read(conn: &mut Conn, name: &TableName) -> Vec<String> {
    let parameters = (&name.database, &name.table);
    let columns = conn.exec(COLUMNS, parameters).await.unwrap();
    let mut rest = Vec::new();
    for query in [TABLE, INDEXES, FOREIGN_KEYS] {
        rest.extend(conn.exec::<String, _, _>(query, parameters).await.unwrap());
    }
    rest.sort();
    [columns, rest].concat()
}

pub fn describe(table: &TableDef) -> Vec<String> {
    let part = |part: &KeyPart| {
        table.column(part.column).unwrap().name.clone()
            + &part.prefix.map(|n| format!(":{n}")).unwrap_or_default()
    };
    let mut rest = vec![format!("{}|{}", table.charset.0, table.comment)];
    for key in &table.unique_keys {
        rest.push(format!(
            "{}|0|{}",
            key.name,
            key.parts.iter().map(part).collect::<Vec<_>>().join(",")
        ));
    }
    for index in &table.other_indexes {
        let short = |each: KeyPart| {
            part(&KeyPart {
                prefix: each.prefix.filter(|&prefix| prefix < 255),
                ..each
            })
        };
        let parts: Vec<_> = index
            .parts
            .iter()
            .map(|each| each.map(short).unwrap_or_default())
            .collect();
        rest.push(format!("{}|1|{}", index.name, parts.join(",")));
    }
    for key in &table.foreign_keys {
        let (parent, columns) = (&key.parent, key.parent_columns.join(","));
        let (delete, update) = (u8::from(key.acts_on_delete), u8::from(key.acts_on_update));
        let nulls = [key.nulls_on_delete, key.nulls_on_update].map(u8::from);
        let own: Vec<_> = key
            .columns
            .iter()
            .map(|&id| table.column(id).unwrap().name.as_str())
            .collect();
        rest.push(format!(
            "{}|{}|{}|{columns}|{delete}|{update}|{}|{}|{}",
            key.name,
            parent.database,
            parent.table,
            nulls[0],
            nulls[1],
            own.join(",")
        ));
    }
    rest.sort();
    table.columns.iter().map(column).chain(rest).collect()
}

fn column(column: &Column) -> String {
    let nullable = if column.nullable { "YES" } else { "NO" };
    let (auto, generated) = (
        u8::from(column.auto_increment),
        u8::from(column.generated.is_some()),
    );
    format!(
        "{}|{}|{nullable}|{auto}|{generated}|{}",
        column.name,
        kind(&column.kind),
        column.comment
    )
}

fn kind(kind: &ColumnType) -> String {
    use ColumnType::*;
    let sign = |unsigned: &bool| if *unsigned { " unsigned" } else { "" };
    let pair = |digits: &Option<(u8, u8)>| {
        digits
            .map(|(m, d)| format!("({m},{d})"))
            .unwrap_or_default()
    };
    let decimals = |fraction: &u8| {
        if *fraction > 0 {
            format!("({fraction})")
        } else {
            String::new()
        }
    };
    let prefix = |size: String| size.to_lowercase().replace("plain", "").replace("int", "");
    match kind {
        Int { width, unsigned } => format!("{}int{}", prefix(format!("{width:?}")), sign(unsigned)),
        Decimal {
            precision,
            scale,
            unsigned,
        } => format!("decimal({precision},{scale}){}", sign(unsigned)),
        Float { digits, unsigned } => format!("float{}{}", pair(digits), sign(unsigned)),
        Double { digits, unsigned } => format!("double{}{}", pair(digits), sign(unsigned)),
        Bit { bits } => format!("bit({bits})"),
        Year | Date | Json => format!("{kind:?}").to_lowercase(),
        Time { fraction } => format!("time{}", decimals(fraction)),
        DateTime { fraction } => format!("datetime{}", decimals(fraction)),
        Timestamp { fraction } => format!("timestamp{}", decimals(fraction)),
        Char { chars, charset } => format!("char({chars})|{}", charset.0),
        VarChar { chars, charset } => format!("varchar({chars})|{}", charset.0),
        Text { size, charset } => format!("{}text|{}", prefix(format!("{size:?}")), charset.0),
        Binary { bytes } => format!("binary({bytes})"),
        VarBinary { bytes } => format!("varbinary({bytes})"),
        Blob { size } => format!("{}blob", prefix(format!("{size:?}"))),
        Enum(members) => format!("enum{}", labels(members)),
        Set(members) => format!("set{}", labels(members)),
        Geometry { shape } => shape.clone(),
        Packed { format } => format.name().to_lowercase(),
        Vector { dimensions } => format!("vector({dimensions})"),
    }
}

fn labels(members: &Members) -> String {
    let quoted = |label: &String| {
        let escapes = [
            ("\\", "\\\\"),
            ("'", "''"),
            ("\n", "\\n"),
            ("\r", "\\r"),
            ("\0", "\\0"),
        ];
        format!(
            "'{}'",
            escapes
                .iter()
                .fold(as_printed(label), |label, (from, to)| label
                    .replace(from, to))
        )
    };
    let labels = members
        .labels
        .iter()
        .map(quoted)
        .collect::<Vec<_>>()
        .join(",");
    format!("({labels})|{}", members.charset.0).replace("|binary", "")
}

/// The server prints definitions in utf8mb3.
pub fn as_printed(text: &str) -> String {
    text.replace(|c| c > '\u{ffff}', "?")
}
