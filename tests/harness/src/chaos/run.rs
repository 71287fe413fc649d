//! One seed's faults, in stretches. Both sides are compared after each, because a later snapshot would hide a wrong row.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::MYSQL_FLAGS;
use super::faults::Fault;
use crate::fuzz::{Mix, Workload};
use crate::{MySql, Pipeline, Proxy, Role, Service, Stack};

const TIMEOUT: Duration = Duration::from_secs(300);
const REPLACED: &str = "another instance has taken over";

pub struct Run<'a> {
    pub stack: &'a mut Stack,
    pub pipeline: Pipeline,
    pub workload: Workload,
    pub rng: Rng,
    pub replica: Option<MySql>,
    pub to_mysql: Proxy,
    pub to_frontend: Proxy,
    pub to_backend: Proxy,
    /// Processes that have a successor. They may be frozen.
    pub replaced: Vec<Service>,
    pub injected: Vec<Fault>,
    mix: Mix,
}

impl<'a> Run<'a> {
    pub async fn start(stack: &'a mut Stack, seed: u64, plan: &[Fault]) -> Result<Self> {
        let mut replica = None;
        if plan.contains(&Fault::MySqlFailsOver) {
            // A replica needs the whole binlog.
            stack.mysql = MySql::start(&stack.dir, &MYSQL_FLAGS).await?;
            replica = Some(stack.mysql.start_replica(&stack.dir, &MYSQL_FLAGS).await?);
        }
        let workload = Workload::start(&stack.mysql.sql, seed).await?;
        let to_mysql = Proxy::start(stack.mysql.sql.address()).await?;
        let to_frontend = Proxy::start(stack.doris.sql.address()).await?;
        let to_backend = Proxy::start(stack.doris.stand_in.as_ref().context("no stand-in")?.be_http_addr()).await?;
        let overlay = format!(
            "mysql.address = '{}'\ndoris.query_address = '{}'\ndoris.backends = '{}'\n\
             kafka.partitions = {}\nsnapshot.chunk_rows = 5",
            to_mysql.address(),
            to_frontend.address(),
            to_backend.address(),
            1 + seed % 5 / 3
        );
        let builder = stack.pipeline(&format!("{}*", workload.prefix())).name(&format!("chaos-{seed}"));
        let mut pipeline = builder.toml(&overlay).start(&Role::SEPARATE)?;
        (pipeline.timeout, pipeline.parked_timeout) = (TIMEOUT, TIMEOUT / 3);
        pipeline.services.iter_mut().for_each(|service| service.is_supervised = true);
        let (rng, mix) = (Rng::with_seed(seed), Mix::InPlace);
        let (replaced, injected) = Default::default();
        Ok(Self { stack, pipeline, workload, rng, replica, to_mysql, to_frontend, to_backend, replaced, injected, mix })
    }

    /// Gives the faults that took effect, and the verdict.
    pub async fn carry_out(mut self, plan: &[Fault]) -> (Vec<Fault>, Result<()>) {
        let mut result = self.stretches(plan).await;
        if let Some(line) = self.logs(".log").lines().find(|line| line.contains("panicked")) {
            result = Err(anyhow::anyhow!("{line}"));
        }
        let mut faults = Vec::new();
        for &fault in &self.injected {
            faults.extend(self.has_fired(fault).await.unwrap_or(false).then_some(fault));
        }
        let script = self.pipeline.dir.join("statements.sql");
        drop(self.pipeline);
        let tidied = match result {
            Ok(()) => self.workload.finish().await,
            Err(_) => fs::write(script, &self.workload.script).map_err(Into::into),
        };
        (faults, result.and(tidied))
    }

    async fn stretches(&mut self, plan: &[Fault]) -> Result<()> {
        self.pipeline.wait_until_ready(Role::Capture).await?;
        for (faults, mix) in plan.chunks(plan.len().div_ceil(2)).zip([Mix::Everything, Mix::InPlace]) {
            self.mix = mix;
            for &fault in faults {
                self.workload.script += &format!("-- {fault}\n");
                self.inject(fault).await.with_context(|| format!("during {fault}"))?;
                self.injected.push(fault);
                self.write(2).await?;
            }
            self.settle().await.with_context(|| format!("after {:?}", self.injected))?;
        }
        Ok(())
    }

    /// Runs some statements, and gives the pipeline a moment to be in the middle of them.
    pub async fn write(&mut self, statements: usize) -> Result<()> {
        self.workload.run(self.mix, statements).await?;
        tokio::time::sleep(Duration::from_millis(self.rng.u64(..600))).await;
        self.pipeline.services.iter_mut().try_for_each(Service::tend)
    }

    /// Both sides must be equal while brokers are down and processes frozen, and again once those are back.
    async fn settle(&mut self) -> Result<()> {
        self.pipeline.wait_until_equal().await?;
        self.stack.kafka.revive().await?;
        self.replaced.iter().try_for_each(Service::thaw)?;
        for mut service in std::mem::take(&mut self.replaced) {
            if service.role == Role::Writer {
                service.stop().await?;
            } else {
                let status = service.wait_for_exit().await?;
                ensure!(
                    status.code().is_none() || service.log().contains(REPLACED),
                    "a replaced process ended otherwise"
                );
            }
        }
        self.pipeline.wait_until_equal().await?;
        ensure!(
            self.pipeline.services.iter().all(|service| !service.log().contains(REPLACED)),
            "a successor was fenced"
        );
        Ok(())
    }

    pub async fn has_fired(&self, fault: Fault) -> Result<bool> {
        let is_logged = |role: Role, place, action| {
            self.logs(&format!("{}.log", role.subcommand())).contains(&format!("failpoint {place} fires: {action}"))
        };
        Ok(match fault {
            Fault::KillAt(role, place) => is_logged(role, place, "kill"),
            Fault::FreezeAt(role, place) => is_logged(role, place, "stop"),
            Fault::DdlReplyLost => !self.to_frontend.is_armed(),
            Fault::Doris(name) => !self.stack.doris.armed().await?.iter().any(|armed| armed["fault"] == name),
            _ => true,
        })
    }

    /// The logs whose names end so, also of processes that are gone.
    fn logs(&self, end: &str) -> String {
        let files = fs::read_dir(&self.pipeline.dir).into_iter().flatten().flatten().map(|file| file.path());
        let logs = files.filter(|path| path.to_string_lossy().ends_with(end)).filter_map(|path| fs::read(path).ok());
        logs.map(|log| String::from_utf8_lossy(&log).into_owned()).collect()
    }
}
