//! `conformance` runs against the stand-in, or against a real Doris when its address is given.
//! `stand_in` covers what only the stand-in can do on demand.

mod client;

mod conformance {
    mod alter;
    mod analysts;
    mod create;
    mod deletes;
    mod fields;
    mod indexes;
    mod inserts;
    mod models;
    mod names;
    mod partitions;
    mod plans;
    mod properties;
    mod searches;
    mod sessions;
    mod transport;
    mod values;
}

mod stand_in {
    mod faults;
    mod floats;
    mod partitions;
    mod profiles;
    mod protocol;
    mod recordings;
    mod settings;
}
