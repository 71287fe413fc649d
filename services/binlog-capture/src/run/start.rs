//! Brings capture to where its checkpoint left off, or to MySQL's present if there is none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use lockstep_config::{Config, Start, TableFilter};
use lockstep_kafka::{Cluster, Leadership, TopicKind};
use lockstep_telemetry::Coded;
use lockstep_wire::{Cause, Code, Sequence, TableId};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken as Latch;

use super::backdate::backdate;
use super::binlog::BinlogFeed;
use super::continuation::{accepts_loss, continue_from, refuse_other_source};
use super::deferred::DeferredRequests;
use super::durable::Durable;
use super::requests::{Requests, pending_requests, wants_old_values};
use super::stages::Stages;
use super::upkeep::TopicUpkeep;
use super::upstream::UpstreamFeed;
use super::{Capture, Feed, take_request, tend_engines};
use crate::NAME;
use crate::backfill::lookups::Exchange;
use crate::backfill::{Pace, Progress, Snapshots};
use crate::checkpoint::Head;
use crate::checkpoint::recovery::{heal_losses, load_checkpoint};
use crate::publish::commit_timer::CommitTimer;
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::chosen_keys::ChosenKeys;
use crate::schema::completion::Completion;
use crate::schema::engines::Engines;
use crate::schema::history::History;
use crate::schema::masks::{Masks, guard};
use crate::schema::objects::Objects;
use crate::schema::parking::Parking;
use crate::schema::shapes::Shapes;
use crate::schema::statement::StatementReader;
use crate::schema::zone::DefaultZone;
use crate::schema::{ancestors, listing};
use crate::source::monitor::Monitor;
use crate::source::server::Server;
use crate::source::stream::Stream;
use crate::source::upstream::Upstream;
use crate::source::upstream::order::Order;
use crate::source::xa::PreparedTransactions;

pub async fn start<'a>(
    config: &'a Config,
    accepted: &Latch,
    stream_runtime: &Handle,
) -> Result<Capture<'a>> {
    let mut server = Server::connect(config).await.coded(Code::MysqlUnusable)?;
    let mut monitor = Monitor::start(server.clone()).await?;
    let cluster = Arc::new(
        Cluster::connect(config, NAME)
            .await
            .coded(Code::KafkaUnusable)?,
    );
    cluster
        .provisioner()
        .ensure_control(&[cluster.topics.checkpoint()], TopicKind::Checkpoint)
        .await?;
    let filter = || {
        TableFilter::new(
            &config.mysql.include,
            &config.mysql.exclude,
            server.facts.lower_case_names,
        )
    };
    let (masks, keys) = (Masks::new(config)?, ChosenKeys::of(&config.tables));
    let shapes = Shapes::new(config)?;
    refuse_other_source(
        &server,
        &cluster,
        Catalog::new(filter()?, masks.clone(), keys.clone(), shapes.clone()),
    )
    .await?;
    accepted.cancel();
    let leadership = Leadership::claim(&cluster, "capture").await?;
    let mut publisher = Publisher::open(cluster.clone(), &leadership)?;
    let mut catalog = Catalog::new(filter()?, masks, keys, shapes);
    let (stored, unread, losses) = load_checkpoint(&cluster, &mut publisher, &mut catalog).await?;
    let history = if stored.is_none() {
        History::recover(&cluster, &mut catalog).await?
    } else {
        History::default()
    };
    catalog.follow_filter();
    if !catalog.masks.is_empty() {
        let tables = server.tables(false).await?;
        let names = tables.iter().map(|(name, _)| name);
        catalog
            .masks
            .note_uncovered(names.filter(|name| !catalog.filter.covers(&name.database)));
    }

    let published = catalog
        .iter()
        .filter_map(|(_, entry)| Some((entry.published()?.topic.clone(), entry.source_bytes)));
    publisher
        .row_topics
        .resume(unread.topics, published.collect())
        .await?;
    heal_losses(losses, &mut publisher, &cluster, &mut catalog)?;

    let present = server.present().await?;
    let is_first = stored.is_none();
    let head = stored.unwrap_or_else(|| Head {
        position: present.clone(),
        clock: history.clock,
        ddl_records: history.records,
        next_request: 0,
        deferred_requests: None,
        listed_for: Vec::new(),
        prepared: Default::default(),
        reliance: Default::default(),
        outer_merges: Vec::new(),
        upstream: config.upstream.is_used().then(Order::default),
        default_zone: None,
    });
    let (requests, pending) = pending_requests(&cluster, &head).await?;
    let deferred_requests = DeferredRequests::among(&pending, &head);
    let (mut position, gap) = match (&head.upstream, config.upstream.is_used()) {
        (None, false) if is_first => (present, None),
        (None, false) => {
            continue_from(&server, head.position, present, accepts_loss(&pending)).await?
        }
        (Some(_), true) if accepts_loss(&pending) => (present, Some("an operator asked for it")),
        (Some(_), true) => (head.position, None),
        _ => (
            present,
            Some("changes now come from elsewhere, since upstream.topics was set or unset"),
        ),
    };
    let mut gap = gap.or((history.records > 0).then_some("the checkpoint topic was lost"));
    let mut upstream = None;
    if config.upstream.is_used() {
        position.gtids = None;
        position.domain_gtids = None;
        let reads_history =
            is_first && matches!(config.mysql.start, Start::Earliest | Start::Position { .. });
        let known = (gap.is_none() && (reads_history || !is_first))
            .then(|| (head.upstream.unwrap_or_default(), unread.partitions));
        let (resumed, has_expired) = Upstream::resume(&cluster, config, known, position.at)?;
        gap = gap.or(has_expired
            .then_some("upstream.topics no longer have records that were yet to be read"));
        upstream = Some(resumed);
    }
    // A checkpoint from before GTIDs were turned on goes on by file and offset.
    server.facts.uses_gtids &= position.gtids.is_some();
    publisher.clock = head.clock;
    publisher.ddl_records = head.ddl_records;

    let mut statements = StatementReader::start(&server).await?;
    let durable = Durable {
        config,
        default_zone: DefaultZone::resume(head.default_zone, &server, &mut catalog).await?,
        engines: Engines::new(&catalog, head.outer_merges),
        catalog,
        objects: Objects::start(&server, head.reliance).await?,
        snapshots: Snapshots::new(Pace::new(cluster.clone(), config), config, cluster.limit),
        publisher,
        upstream,
        stream: Stream::new(position, PreparedTransactions::resume(head.prepared)),
        requests: Requests {
            leadership,
            next: head.next_request,
            deferred: deferred_requests,
        },
        commit_timer: CommitTimer::new(Instant::now()),
    };
    let upkeep = TopicUpkeep::new(Instant::now());
    let mut stages = Stages::new(durable, server);
    park_without_topics(&mut stages.durable, &mut stages.parking);
    resume_snapshots(&mut stages.durable, unread.snapshots);
    resume_rereads(&mut stages.durable, unread.stale_keys);
    stages.durable.planner().resume(unread.lookups);
    let (server, catalog) = (&stages.server, &mut stages.durable.catalog);
    if let Some(reason) = gap {
        stages
            .definitions()
            .invalidate_all(Cause::Unresolved, reason)
            .await?;
    } else if is_first {
        listing::list_new(server, catalog, Cause::Initial, "first start").await?;
        if !matches!(config.mysql.start, Start::Snapshot | Start::SnapshotOnly) {
            backdate(&mut stages, &mut statements)
                .await
                .context("cannot begin at mysql.start")?;
        }
    } else if head.listed_for != *config.mysql.include {
        listing::list_new(server, catalog, Cause::Added, "the table joined the filter").await?;
    }
    let (server, durable) = (&stages.server, &mut stages.durable);
    ancestors::read_ahead(server, &mut durable.catalog).await?;
    guard::review(&mut durable.catalog);
    durable
        .catalog
        .need_old_values(&pending.iter().filter_map(wants_old_values).collect());
    durable.engines.survey(server, &durable.catalog).await?;
    tend_engines(durable, server).await?;
    for record in &pending {
        take_request(&mut stages, record).await?;
    }
    let catalog = &mut stages.durable.catalog;
    if is_first {
        catalog.forget_resyncs();
    }
    if !catalog
        .iter()
        .any(|(name, _)| catalog.filter.captures(name))
    {
        tracing::warn!(
            "no table matches yet; if some exist, check mysql.include and that mysql.user may SELECT from them"
        );
    }

    let exchange = Exchange::new(cluster.clone());
    let feed = match &stages.durable.upstream {
        Some(upstream) => Feed::Upstream(UpstreamFeed::new(
            upstream.follow(cluster, &config.upstream)?,
        )),
        None => {
            let feed = BinlogFeed::open(
                &mut stages,
                &mut monitor,
                statements,
                &cluster,
                stream_runtime,
            )
            .await?;
            Feed::Binlog(Box::new(feed))
        }
    };
    let ends = stages.results().end_read_snapshots();
    stages.ddl().publish_steps(ends).await?;
    stages.durable.stream.last_event = Instant::now();
    stages.durable.commit()?;
    Ok(Capture {
        requests,
        feed,
        stages,
        monitor,
        holds: Default::default(),
        upkeep,
        exchange,
        completion: Completion::default(),
    })
}

fn park_without_topics(durable: &mut Durable, parking: &mut Parking) {
    let faults = durable.catalog.iter().filter_map(|(name, entry)| {
        Some((
            name.clone(),
            durable
                .publisher
                .row_topics
                .fault(&entry.published()?.topic)?,
        ))
    });
    for (name, fault) in faults.collect::<Vec<_>>() {
        parking.park_for_topic(&mut durable.catalog, &name, fault);
    }
}

fn resume_snapshots(durable: &mut Durable, mut progress: HashMap<TableId, Progress>) {
    for (name, entry) in durable.catalog.iter() {
        let Some((published, progress)) = entry
            .published()
            .and_then(|published| Some((published, progress.remove(&published.id)?)))
        else {
            continue;
        };
        durable.snapshots.open(
            published.id,
            name.clone(),
            entry.source_bytes,
            Some(progress),
        );
        durable
            .snapshots
            .pace
            .assume_backlog(published, durable.publisher.partitions(&published.topic));
    }
    for table in progress.into_keys() {
        durable.snapshots.close(table);
    }
}

fn resume_rereads(durable: &mut Durable, stale_keys: HashMap<TableId, (Sequence, Vec<String>)>) {
    let published = durable
        .catalog
        .iter()
        .filter_map(|(name, entry)| Some((entry.published()?.id, name.clone())));
    let names: HashMap<_, _> = published.collect();
    for (table, (since, keys)) in stale_keys {
        if let Some(name) = names.get(&table) {
            for key in keys {
                durable
                    .snapshots
                    .mark_stale(&mut durable.catalog, table, name, key.as_bytes());
            }
        }
        durable.snapshots.stale.resume(table, since);
    }
}
