use std::collections::HashMap;
use std::sync::Arc;

use lockstep_rows::{Charsets, RowCodec};
use lockstep_table::{TableDef, TableName};
use lockstep_wire::Op;
use mysql_async::binlog::events::{Event, EventData, FormatDescriptionEvent};
use mysql_async::binlog::{BinlogVersion, EventType};

use super::*;
use crate::schema::masks::Masks;
use crate::source::cascades::Cascades;
use crate::source::origin::Stamp;
use crate::source::upstream::record::Row;

const ROOM: usize = 1000;
/// The table's number in the binlog, and the event's flags.
const TABLE: [u8; 8] = [1, 0, 0, 0, 0, 0, 0, 0];

fn table() -> (Arc<TableDef>, Arc<RowCodec>) {
    let create =
        "CREATE TABLE t (id INT NOT NULL, v INT NOT NULL, PRIMARY KEY (id)) CHARSET=utf8mb4";
    let definition = lockstep_ddl::definition(create, &TableName::new("d", "t"), false).unwrap();
    let codec = RowCodec::new(&definition, &Charsets::default()).unwrap();
    (Arc::new(definition), Arc::new(codec))
}

/// A foreign key references `v`.
fn decoder(format: Format) -> Decoder {
    Decoder {
        format,
        transform: Some(Transform::of(&Masks::default(), &table().0, None)),
        referenced: vec![1],
    }
}

fn event(kind: EventType, data: &[u8]) -> Event {
    let size = (19 + TABLE.len() + data.len()) as u32;
    let header = [
        &[0; 4][..],
        &[kind as u8],
        &[0; 4],
        &size.to_le_bytes(),
        &[0; 6],
    ]
    .concat();
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    Event::read(&format, &[&header, &TABLE[..], data].concat()[..]).unwrap()
}

/// An image with no NULL.
fn image(values: &[i32]) -> Vec<u8> {
    let values = values.iter().flat_map(|value| value.to_le_bytes());
    [0].into_iter().chain(values).collect()
}

#[derive(Debug, Default, PartialEq)]
struct Decoded {
    /// Each row's place, and its image or only its key.
    rows: Vec<(u32, String)>,
    batches: usize,
    changes_referenced: bool,
    has_failed: bool,
}

fn decode_all(decoder: &Decoder, event: &RowsEvent, room: usize) -> Decoded {
    let (mut all, mut output) = (Decoded::default(), Output::default());
    let mut next = Some(Cursor::default());
    while let Some(from) = next {
        let outcome = decoder.decode(event, from, room, &mut output);
        for row in output.batch.rows() {
            let shown = if row.is_whole {
                &row.after.row
            } else {
                &row.after.key
            };
            all.rows
                .push((row.place, String::from_utf8(shown.clone()).unwrap()));
        }
        all.batches += 1;
        all.changes_referenced |= output.batch.changes_referenced;
        all.has_failed = outcome.is_err();
        next = outcome.unwrap_or_default();
    }
    all
}

/// `columns` has a bit for each column of each image.
fn decode_binlog(columns: &[u8], images: &[u8], room: usize) -> Decoded {
    let map = event(
        EventType::TABLE_MAP_EVENT,
        b"\x01d\0\x01t\0\x02\x03\x03\0\0",
    );
    let decoder = decoder(Format::Binlog(
        lockstep_rows::bind(&table().1, &map.read_event().unwrap()).unwrap(),
    ));
    let kind = match columns.len() {
        1 => EventType::WRITE_ROWS_EVENT_V1,
        _ => EventType::UPDATE_ROWS_EVENT_V1,
    };
    let logged = event(kind, &[&[2], columns, images].concat());
    let Some(EventData::RowsEvent(rows)) = logged.read_data().unwrap() else {
        panic!("it is no rows event");
    };
    let event = RowsEvent::of_binlog(&logged, &rows, Cascades::of(false, [8, 4], ""));
    // Another thread can decode with a shared decoder.
    std::thread::scope(|scope| {
        scope
            .spawn(|| decode_all(&decoder, &event, room))
            .join()
            .unwrap()
    })
}

fn decode_upstream(before: &str, after: &str, room: usize) -> Decoded {
    let (definition, codec) = table();
    let decoder = decoder(Format::Upstream(UpstreamDecoder {
        definition,
        codec,
        defaults: HashMap::new(),
        decimal_label: None,
    }));
    let row = Row {
        table: TableName::new("d", "t"),
        op: Op::Update,
        before: serde_json::from_str(before).unwrap(),
        after: serde_json::from_str(after).unwrap(),
        labels: Arc::default(),
    };
    let event = RowsEvent {
        op: row.op,
        stamp: Stamp {
            ts_ms: 0,
            server_id: 1,
        },
        rows: Encoded::Upstream {
            row: &row,
            place: 0,
        },
        has_logged_cascades: false,
        may_repeat: false,
        may_be_overtaken: false,
    };
    decode_all(&decoder, &event, room)
}

#[test]
fn a_large_event_comes_in_batches_that_count_its_rows_on() {
    let images: Vec<_> = (0..1000).flat_map(|id| image(&[id, 7])).collect();
    let decoded = decode_binlog(&[0b11], &images, ROOM);
    let expected: Vec<_> = (0..1000)
        .map(|id| (id, format!(r#"{{"id":{id},"v":7}}"#)))
        .collect();
    assert_eq!(decoded.rows, expected);
    assert!(decoded.batches > 10 && !decoded.has_failed);
}

#[test]
fn the_rows_before_a_damaged_one_stay() {
    let images = [image(&[1, 7]), image(&[2])].concat();
    let decoded = decode_binlog(&[0b11], &images, ROOM);
    assert_eq!(decoded.rows, [(0, r#"{"id":1,"v":7}"#.into())]);
    assert!(decoded.has_failed);
}

#[test]
fn a_row_that_is_partly_logged_or_too_large_keeps_its_key() {
    let keys = [(0, r#"{"id":1}"#.into()), (1, r#"{"id":2}"#.into())];
    let minimal = [image(&[1]), image(&[2])].concat();
    assert_eq!(decode_binlog(&[0b01], &minimal, ROOM).rows, keys);
    let whole = [image(&[1, 7]), image(&[2, 7])].concat();
    assert_eq!(decode_binlog(&[0b11], &whole, 10).rows, keys);
}

#[test]
fn both_origins_give_the_same_batch() {
    for (v, room) in [(7, ROOM), (8, ROOM), (7, 10), (8, 10)] {
        let images = [image(&[1, 7]), image(&[1, v])].concat();
        let logged = decode_binlog(&[0b11, 0b11], &images, room);
        assert_eq!((logged.rows.len(), logged.changes_referenced), (1, v != 7));
        let after = format!(r#"{{"id":1,"v":{v}}}"#);
        assert_eq!(decode_upstream(r#"{"id":1,"v":7}"#, &after, room), logged);
    }
}
