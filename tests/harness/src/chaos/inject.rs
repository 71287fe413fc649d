//! How each fault is brought about. Most return while the pipeline is still recovering.

use anyhow::{Context, Result};

use super::faults::Fault;
use super::run::Run;
use crate::{Fate, Role};

/// How many statements a failpoint that freezes is given to fire.
const TRIES: usize = 12;

impl Run<'_> {
    pub async fn inject(&mut self, fault: Fault) -> Result<()> {
        let name = self.pipeline.name.clone();
        match fault {
            Fault::Kill(role) => {
                self.pipeline.service(role).kill();
                self.write(1).await?;
                self.pipeline.service(role).start()?;
            }
            Fault::KillAt(role, place) => {
                let nth = if place.starts_with("inside") {
                    1
                } else {
                    self.rng.u8(1..=3)
                };
                self.pipeline
                    .service(role)
                    .restart_armed(&format!("{place}:{nth}:kill"))
                    .await?;
                self.pipeline.wait_until_ready(role).await?;
                if place == "inside-transaction" {
                    self.large_transaction().await?;
                }
            }
            Fault::Overlap(role) | Fault::Freeze(role) => {
                // One that is still starting would be the later of the two.
                self.pipeline.wait_until_ready(role).await?;
                self.write(1).await?;
                self.pipeline.wait_until_ready(role).await?;
                if fault == Fault::Freeze(role) {
                    self.pipeline.service(role).freeze()?;
                }
                self.replaced.push(self.pipeline.replace(role)?);
            }
            Fault::FreezeAt(role, place) => self.freeze_at(fault, role, place).await?,
            Fault::WriterJoins => self.add_writer()?,
            Fault::WriterLeaves => {
                self.add_writer()?;
                self.write(1).await?;
                let index = self
                    .pipeline
                    .services
                    .iter()
                    .position(|service| service.role == Role::Writer);
                self.pipeline
                    .services
                    .remove(index.context("no writer")?)
                    .stop()
                    .await?;
            }
            Fault::KafkaRestarts => {
                self.stack.kafka.kill()?;
                self.write(1).await?;
                self.stack.kafka.revive().await?;
            }
            Fault::LeaderLost => {
                let topic = self
                    .rng
                    .choice(["checkpoint", "ddl", "requests"])
                    .unwrap_or_default();
                self.stack
                    .kafka
                    .kill_leader(&format!("{name}.{topic}"))
                    .await?;
            }
            Fault::RowsExpire | Fault::OffsetsExpire => self.without_writers(fault).await?,
            Fault::CheckpointLost | Fault::BinlogPurged => self.without_capture(fault).await?,
            Fault::MySqlRestarts => {
                self.stack.mysql.sql.execute("FLUSH ENGINE LOGS").await?;
                self.stack.mysql.restart().await?;
                self.workload.reconnect(&self.stack.mysql.sql).await?;
            }
            Fault::MySqlFallsSilent => {
                self.pipeline.wait_until_ready(Role::Capture).await?;
                self.to_mysql.set_open_connections(Fate::Silent);
            }
            Fault::MySqlFailsOver => {
                let replica = self.replica.take().context("no replica")?;
                replica.catch_up_with(&self.stack.mysql).await?;
                self.stack.mysql = replica;
                self.stack.mysql.promote().await?;
                self.to_mysql.switch_to(self.stack.mysql.sql.address())?;
                self.pipeline.comparison.mysql = self.stack.mysql.sql.clone();
                self.workload.reconnect(&self.stack.mysql.sql).await?;
            }
            Fault::DorisDown => {
                for fate in [Fate::Closed, Fate::Flows] {
                    for proxy in [&self.to_frontend, &self.to_backend] {
                        proxy.set_new_connections(fate);
                        proxy.set_open_connections(Fate::Closed);
                    }
                    self.write(2).await?;
                }
            }
            Fault::DdlReplyLost => {
                self.to_frontend
                    .on_request("ALTER TABLE `", Fate::LosesReply, 1)
            }
            Fault::Doris(name) => self.stack.doris.control(&format!("faults/{name}")).await?,
        }
        Ok(())
    }

    fn add_writer(&mut self) -> Result<()> {
        let writer = self.pipeline.add(Role::Writer)?;
        writer.is_supervised = true;
        writer.start()
    }

    /// Leaves few rows, so that comparing stays cheap.
    async fn large_transaction(&self) -> Result<()> {
        let database = format!("{}large", self.workload.prefix());
        let statements = format!(
            "CREATE DATABASE {database}; USE {database}; CREATE TABLE t (id INT PRIMARY KEY, v INT);
            SET cte_max_recursion_depth = 3000; BEGIN;
            INSERT INTO t WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000) SELECT i, i FROM s;
            DELETE FROM t WHERE id % 100 > 0; COMMIT"
        );
        self.stack.mysql.sql.execute(&statements).await
    }

    async fn freeze_at(&mut self, fault: Fault, role: Role, place: &str) -> Result<()> {
        if !self.stage.may_stand_still() {
            self.pipeline.wait_until_applied().await?;
        }
        self.pipeline
            .service(role)
            .restart_armed(&format!("{place}:1:stop"))
            .await?;
        for _ in 0..TRIES {
            self.write(1).await?;
            if self.has_fired(fault).await? {
                self.replaced.push(self.pipeline.replace(role)?);
                return Ok(());
            }
        }
        let service = self.pipeline.service(role);
        service.kill();
        service.start()
    }

    async fn without_writers(&mut self, fault: Fault) -> Result<()> {
        for writer in self
            .pipeline
            .services
            .iter_mut()
            .filter(|service| service.role == Role::Writer)
        {
            writer.stop().await?;
        }
        self.write(3).await?;
        self.pipeline.wait_until_captured().await?;
        match fault {
            Fault::RowsExpire => self.stack.kafka.expire_rows(&self.pipeline.name).await?,
            _ => self.stack.kafka.forget_offsets(&self.pipeline.name).await?,
        }
        let mut writers = self
            .pipeline
            .services
            .iter_mut()
            .filter(|service| service.role == Role::Writer);
        writers.try_for_each(|writer| writer.start())
    }

    async fn without_capture(&mut self, fault: Fault) -> Result<()> {
        self.pipeline.wait_until_ready(Role::Capture).await?;
        self.pipeline.service(Role::Capture).kill();
        // A frozen forerunner's connection would keep the binlog.
        self.to_mysql.set_open_connections(Fate::Closed);
        self.write(3).await?;
        if fault == Fault::CheckpointLost {
            self.stack
                .kafka
                .delete_topic(&format!("{}.checkpoint", self.pipeline.name))
                .await?;
        } else {
            if let Some(replica) = &self.replica {
                replica.catch_up_with(&self.stack.mysql).await?;
            }
            self.stack.mysql.purge_binlog().await?;
        }
        self.pipeline.service(Role::Capture).start()
    }
}
