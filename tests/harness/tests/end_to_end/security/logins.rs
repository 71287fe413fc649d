//! One stack that demands TLS and logins, and grants only what docs/security.md and `lockstep
//! topics` list.

use std::fs;

use anyhow::{Result, ensure};
use doris_stand_in::{Certificate, Options, StandIn};
use lockstep_harness::{
    Certificates, Doris, Identity, Kafka, Listeners, MySql, Pipeline, PipelineBuilder, Role,
    RunDir, Stack,
};

use crate::commands::start_up::{SECRET, assert_refused};
use crate::kafka::admin::{Admin, line_of, listed_settings, run_lines};
use crate::kafka::records;

const GUIDE: &str = include_str!("../../../../../docs/security.md");
const MYSQL_PASSWORD: &str = "hunter2-mysql";
const KAFKA_PASSWORD: &str = "hunter2-kafka";
const KEY_PASSWORD: &str = "hunter2-key";
const DORIS_PASSWORD: &str = "hunter2-doris";

const TABLES: &str = "CREATE DATABASE shop; USE shop;
    CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL, gone INT); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2);
    CREATE TABLE keyless (v INT) CONNECTION = 'mysql://u:hunter2@h/d/t'; INSERT INTO keyless VALUES (1);
    CREATE TABLE doomed (id INT PRIMARY KEY)";

struct Secured {
    stack: Stack,
    certificates: Certificates,
    listeners: Listeners,
}

/// The guide's statements for one server.
fn documented(server: &str, password: &str) -> String {
    let (_, block) = GUIDE
        .split_once(&format!("```sql\n-- {server}\n"))
        .expect("the guide has a block for it");
    block
        .split_once("```")
        .expect("the block ends")
        .0
        .replace("...", password)
}

async fn doris(frontend: Option<Certificate>, backend: Option<Certificate>) -> Result<Doris> {
    let options = Options {
        frontend_certificate: frontend,
        backend_certificate: backend,
        ..Options::default()
    };
    let stand_in = StandIn::start(options).await?;
    let doris = Doris::at(
        &stand_in.query_addr().to_string(),
        &stand_in.fe_http_addr().to_string(),
        "root",
        None,
    )?;
    doris
        .sql
        .execute(&documented("Doris", DORIS_PASSWORD))
        .await?;
    Ok(Doris {
        stand_in: Some(stand_in),
        ..doris
    })
}

fn addresses(doris: &Doris) -> String {
    format!(
        "doris = {{ query_address = '{}', http_address = '{}' }}",
        doris.sql.address(),
        doris.http_address
    )
}

impl Secured {
    async fn start() -> Result<Self> {
        let dir = RunDir::create("security")?;
        let certificates = Certificates::make(&dir, KEY_PASSWORD)?;
        // Copies, which the test can exchange while MySQL runs.
        let files = Self::give_to_mysql(&dir, &certificates.server)?;
        let authority = format!(
            "--ssl-ca={}",
            certificates.authority.certificate_file.display()
        );
        let flags = [files[0].as_str(), &files[1], &authority];
        let (mysql, (kafka, listeners)) = tokio::try_join!(
            MySql::start(&dir, &flags),
            Kafka::start_secured(&dir, &certificates, KAFKA_PASSWORD)
        )?;
        mysql
            .sql
            .execute(&format!(
                "{TABLES}; {}",
                documented("MySQL", MYSQL_PASSWORD)
            ))
            .await?;
        fs::write(dir.path().join("kafka-password"), KAFKA_PASSWORD)?;
        let server = certificates.server.for_stand_in()?;
        let doris = doris(Some(server.clone()), Some(server)).await?;
        Ok(Self {
            stack: Stack {
                mysql,
                kafka,
                doris,
                dir,
            },
            certificates,
            listeners,
        })
    }

    fn give_to_mysql(dir: &RunDir, identity: &Identity) -> Result<[String; 2]> {
        let (certificate, key) = (dir.path().join("mysql.pem"), dir.path().join("mysql.key"));
        fs::copy(&identity.certificate_file, &certificate)?;
        fs::copy(&identity.key_file, &key)?;
        Ok([
            format!("--ssl-cert={}", certificate.display()),
            format!("--ssl-key={}", key.display()),
        ])
    }

    /// The accounts, with no word on TLS or on how to log in to Kafka.
    fn plain(&self) -> PipelineBuilder {
        let accounts = format!(
            "mysql.user = 'lockstep'\ndoris = {{ user = 'lockstep', password = '{DORIS_PASSWORD}' }}"
        );
        let pipeline = self
            .stack
            .pipeline("shop")
            .toml(&accounts)
            .toml("kafka.replication = 1");
        pipeline
            .toml(&format!("kafka.brokers = '{}'", self.listeners.sasl))
            .env("LOCKSTEP__MYSQL__PASSWORD", MYSQL_PASSWORD)
    }

    /// Trusts the system's authorities.
    fn over_tls(&self) -> PipelineBuilder {
        self.plain()
            .toml("mysql.tls = true\nkafka.tls = true\ndoris.tls = true")
    }

    fn trusting(&self, authority: &Identity) -> PipelineBuilder {
        let file = &authority.certificate_file;
        self.over_tls().toml(&format!(
            "mysql.ca_file = {file:?}\nkafka.ca_file = {file:?}\ndoris.ca_file = {file:?}"
        ))
    }

    fn anonymous(&self) -> PipelineBuilder {
        self.trusting(&self.certificates.authority)
    }

    fn scram_login(&self) -> String {
        let file = self.stack.dir.path().join("kafka-password");
        format!("kafka = {{ sasl = 'scram-sha-512', user = 'lockstep', password_file = {file:?} }}")
    }

    fn scram(&self) -> PipelineBuilder {
        self.anonymous().toml(&self.scram_login())
    }

    fn mutual(&self, brokers: &str) -> PipelineBuilder {
        let Identity {
            certificate_file,
            key_file,
            ..
        } = &self.certificates.client;
        let login = format!(
            "kafka = {{ brokers = '{brokers}', certificate_file = {certificate_file:?}, key_file = {key_file:?} }}"
        );
        self.anonymous()
            .toml(&login)
            .env("LOCKSTEP__KAFKA__KEY_PASSWORD", KEY_PASSWORD)
    }
}

pub async fn wait_for_log(pipeline: &mut Pipeline, text: &str) -> Result<()> {
    let is_logged = async |pipeline: &Pipeline| {
        ensure!(
            pipeline
                .services
                .iter()
                .any(|service| service.log().contains(text)),
            "no log says {text:?}"
        );
        Ok(())
    };
    pipeline.parked_timeout = pipeline.timeout;
    pipeline.wait_until(is_logged).await
}

#[tokio::test(flavor = "multi_thread")]
async fn least_privileges_over_verified_tls_suffice_and_no_password_shows() -> Result<()> {
    let secured = Secured::start().await?;
    let admin = Admin::of(&secured.stack)?;
    make_what_is_listed(&secured, &admin).await?;
    let verbose = "[kafka.properties]\ndebug = 'security,conf'\nlinger.ms = 2\nfetch.wait.max.ms = 50\nssl.keystore.password = 'hunter2'";
    let keeping = "[[table]]\nmatch = 'shop.t'\nkeep_on = ['drop_column']";
    let mut pipeline = secured
        .scram()
        .toml(verbose)
        .toml(keeping)
        .env("RUST_LOG", "trace,rdkafka=trace,librdkafka=trace")
        .start(&[Role::Run])?;
    use_every_privilege(&secured, &mut pipeline).await?;
    wait_for_an_admin(&secured, &admin, &mut pipeline).await?;
    find_no_password(&secured, &admin, &mut pipeline).await?;
    fs::remove_dir_all(&pipeline.dir)?;
    log_in_otherwise(&secured).await?;
    refuse_mistakes(&secured).await?;
    refuse_wrong_servers(&secured).await?;
    secured.stack.finish()
}

async fn make_what_is_listed(secured: &Secured, admin: &Admin) -> Result<()> {
    let list = secured.scram().start(&[])?.command(&["topics"]).await?;
    assert_refused(
        secured.scram(),
        Role::Writer,
        1,
        "add the ACLs that `lockstep topics` lists",
    )
    .await?;
    let mut lines: Vec<_> = list
        .lines()
        .filter(|line| line.starts_with("kafka-acls.sh"))
        .collect();
    lines.push(line_of(&list, "shop.ddl")?);
    run_lines(&secured.stack, &lines).await?;
    assert_refused(
        secured.scram(),
        Role::Writer,
        1,
        "topic shop.requests is missing",
    )
    .await?;

    admin.create("shop.requests", 1, &[]).await?;
    assert_refused(
        secured.scram(),
        Role::Writer,
        1,
        "topic shop.requests has retention.ms = 604800000",
    )
    .await?;
    admin
        .set("shop.requests", &listed_settings(&list, "shop.requests")?)
        .await?;
    for topic in [
        "checkpoint",
        "reports",
        "state-doris",
        "shop.t",
        "shop.keyless",
        "shop.doomed",
    ] {
        admin
            .create_as_listed(&list, &format!("shop.{topic}"))
            .await?;
    }
    assert_eq!(
        list.matches("--create").count(),
        admin.topics("shop.")?.len()
    );
    Ok(())
}

async fn use_every_privilege(secured: &Secured, pipeline: &mut Pipeline) -> Result<()> {
    for statements in [
        "CREATE USER planted IDENTIFIED BY 'hunter2'; ALTER USER planted IDENTIFIED BY 'hunter2-again';
         CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (USER 'u', PASSWORD 'hunter2');
         ALTER TABLE t ADD note TEXT, CONNECTION = 'mysql://u:hunter2@h/d/t', PASSWORD = 'hunter2'",
        "INSERT INTO t VALUES (3, 3, 3, 'x'); SET sql_mode = ''; ALTER TABLE t MODIFY v BIGINT NOT NULL; TRUNCATE doomed",
        "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (v); UPDATE keyless SET v = 2; DROP TABLE doomed",
    ] {
        pipeline.wait_until_equal().await?;
        secured.stack.mysql.sql.execute(&format!("USE shop; {statements}")).await?;
    }
    pipeline.wait_until_equal().await
}

/// Each table waits for its topic alone.
async fn wait_for_an_admin(
    secured: &Secured,
    admin: &Admin,
    pipeline: &mut Pipeline,
) -> Result<()> {
    let changes = "USE shop; CREATE TABLE late (id INT PRIMARY KEY); INSERT INTO late VALUES (1);
        RENAME TABLE keyless TO renamed; INSERT INTO renamed VALUES (3); DELETE FROM t WHERE id = 1";
    secured.stack.mysql.sql.execute(changes).await?;
    pipeline
        .wait_for_parked(&["shop.late", "shop.renamed"])
        .await?;
    wait_for_log(
        pipeline,
        "topic shop.shop.late is missing, and the Kafka account may not create it",
    )
    .await?;
    pipeline
        .wait_for_doris("SELECT COUNT(*) FROM shop.t", "2")
        .await?;

    let list = pipeline.command(&["topics"]).await?;
    admin.create("shop.shop.late", 1, &[]).await?;
    admin.create_as_listed(&list, "shop.shop.renamed").await?;
    wait_for_log(
        pipeline,
        "topic shop.shop.late has max.message.bytes = 1048588",
    )
    .await?;
    pipeline.wait_for_parked(&["shop.late"]).await?;
    admin
        .set("shop.shop.late", &listed_settings(&list, "shop.shop.late")?)
        .await?;
    pipeline.wait_for_parked(&[]).await?;
    pipeline.wait_until_equal().await
}

async fn find_no_password(secured: &Secured, admin: &Admin, pipeline: &mut Pipeline) -> Result<()> {
    let mut outputs = vec![
        ("--help".to_owned(), pipeline.command(&["--help"]).await?),
        ("topics".into(), pipeline.command(&["topics"]).await?),
        (
            "resync".into(),
            pipeline.command(&["resync", "shop.t"]).await?,
        ),
    ];
    pipeline
        .wait_for_metric(
            Role::Applier,
            "lockstep_applier_changes_total",
            &[("outcome", "refresh")],
            1,
        )
        .await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(
        pipeline
            .metrics(Role::Run)
            .await?
            .sum("lockstep_service_restarts_total", &[]),
        0
    );
    outputs.push((
        "metrics".into(),
        pipeline
            .service(Role::Run)
            .get("/metrics")
            .await?
            .text()
            .await?,
    ));
    pipeline.terminate().await?;
    outputs.push(("log".into(), pipeline.service(Role::Run).log()));
    for (topic, partitions) in admin.topics("shop.")? {
        let records = records::raw(&secured.stack, &topic, partitions as i32)?;
        let text = records
            .iter()
            .map(|(_, key, value)| format!("{key} {value}\n"))
            .collect();
        outputs.push((topic, text));
    }
    let basic = "bG9ja3N0ZXA6aHVudGVyMi1kb3Jp";
    for (name, text) in &outputs {
        let leak = text
            .lines()
            .find(|line| line.contains(SECRET) || line.contains(basic));
        assert_eq!(leak, None, "a password shows in {name}");
    }
    let has = |name: &str, text: &str| {
        outputs
            .iter()
            .any(|output| output.0 == name && output.1.contains(text))
    };
    assert!(has("shop.ddl", "CONNECTION = '<secret>'") && has("shop.ddl", "CONNECTION='<secret>'"));
    assert!(
        has("log", " TRACE ") && has("log", "fetch.wait.max.ms = 50") && !has("log", "CONFWARN")
    );
    Ok(())
}

/// Mutual TLS; and PLAIN, with the system's authorities.
async fn log_in_otherwise(secured: &Secured) -> Result<()> {
    let authority = secured
        .certificates
        .authority
        .certificate_file
        .to_string_lossy();
    let plain = secured
        .over_tls()
        .toml(&secured.scram_login())
        .toml("kafka.sasl = 'plain'")
        .env("SSL_CERT_FILE", &authority);
    for (id, pipeline) in [(10, secured.mutual(&secured.listeners.mutual)), (11, plain)] {
        secured
            .stack
            .mysql
            .sql
            .execute(&format!("INSERT INTO shop.late VALUES ({id})"))
            .await?;
        let mut pipeline = pipeline.start(&[Role::Run])?;
        pipeline.wait_until_equal().await?;
        pipeline.terminate().await?;
        fs::remove_dir_all(&pipeline.dir)?;
    }
    Ok(())
}

async fn refuse_mistakes(secured: &Secured) -> Result<()> {
    let Secured {
        stack,
        certificates,
        listeners,
    } = secured;
    let stranger = || {
        secured
            .trusting(&certificates.other_authority)
            .toml(&secured.scram_login())
    };
    let authority = &certificates.authority.certificate_file;
    let brokers = |address: &str| format!("kafka.brokers = '{address}'");
    for (pipeline, role, fix) in [
        (stranger(), Role::Capture, "set mysql.ca_file to the CA"),
        (stranger(), Role::Applier, "set doris.ca_file to the CA"),
        (stranger(), Role::Writer, "set doris.ca_file to the CA"),
        (
            stranger().toml(&format!("doris.ca_file = {authority:?}")),
            Role::Writer,
            "set kafka.ca_file to the CA",
        ),
        (
            secured.over_tls(),
            Role::Capture,
            "set mysql.ca_file to the CA",
        ),
        (
            secured.scram().toml(&format!(
                "mysql.ca_file = {:?}",
                certificates.server.key_file
            )),
            Role::Capture,
            "PEM",
        ),
        (
            secured.mutual(&listeners.misnamed),
            Role::Writer,
            "set kafka.brokers to a host that its certificate names",
        ),
        (
            secured.anonymous().toml(
                "kafka = { sasl = 'scram-sha-512', user = 'lockstep', password = 'hunter2' }",
            ),
            Role::Writer,
            "check kafka.user, kafka.password",
        ),
        (
            secured.scram().toml("kafka.sasl = 'scram-sha-256'"),
            Role::Writer,
            "set kafka.sasl to a mechanism",
        ),
        (
            secured.anonymous(),
            Role::Writer,
            "set kafka.sasl, kafka.user",
        ),
        (
            secured.anonymous().toml(&brokers(&listeners.mutual)),
            Role::Writer,
            "set kafka.certificate_file",
        ),
        (
            secured
                .mutual(&listeners.mutual)
                .env("LOCKSTEP__KAFKA__KEY_PASSWORD", SECRET),
            Role::Writer,
            "kafka.key_password",
        ),
        (
            secured.scram().toml(&brokers(stack.kafka.brokers())),
            Role::Writer,
            "set kafka.brokers to a TLS listener",
        ),
        (
            secured.plain().toml(&format!(
                "doris = {{ tls = true, ca_file = {authority:?} }}"
            )),
            Role::Writer,
            "set kafka.tls = true",
        ),
        (
            secured.plain(),
            Role::Capture,
            "mysql.tls if the account needs TLS",
        ),
        (secured.plain(), Role::Writer, "set doris.tls"),
        (
            secured
                .scram()
                .toml("kafka.properties.linger.ms = 'hunter2'"),
            Role::Writer,
            "refuses the value of linger.ms",
        ),
        (
            secured.scram().toml("kafka.properties.lingre = 'hunter2'"),
            Role::Writer,
            "has no property lingre",
        ),
        (
            secured
                .scram()
                .toml("kafka.properties.ssl.providers = 'hunter2'"),
            Role::Writer,
            "check kafka.properties",
        ),
    ] {
        assert_refused(pipeline, role, 1, fix).await?;
    }
    assert_refused(
        secured.scram().toml("mysql.tls = false"),
        Role::Run,
        2,
        "mysql.ca_file needs mysql.tls = true",
    )
    .await
}

/// Servers with a certificate for another host, with none, and with no plain text.
async fn refuse_wrong_servers(secured: &Secured) -> Result<()> {
    let Secured {
        stack,
        certificates,
        ..
    } = secured;
    let (right, wrong) = (
        certificates.server.for_stand_in()?,
        certificates.misnamed.for_stand_in()?,
    );
    let (misnamed, bare) = (
        doris(Some(wrong.clone()), None).await?,
        doris(None, None).await?,
    );
    for (doris, role, fix) in [
        (
            &misnamed,
            Role::Applier,
            "set doris.query_address to a host that its certificate names",
        ),
        (
            &misnamed,
            Role::Writer,
            "set doris.http_address to a host that its certificate names",
        ),
        (&bare, Role::Applier, "offers no TLS"),
        (&bare, Role::Writer, "add \"http\" to doris.without_tls"),
    ] {
        assert_refused(secured.scram().toml(&addresses(doris)), role, 1, fix).await?;
    }

    // A pipeline of the admin's, which makes its own topics, meets backends that it must not load
    // into.
    let authority = &certificates.authority.certificate_file;
    let trust =
        format!("doris = {{ tls = true, ca_file = {authority:?} }}\nmysql.include = 'shop.late'");
    let (misnamed, bare) = (
        doris(Some(right.clone()), Some(wrong)).await?,
        doris(Some(right), None).await?,
    );
    let mut pipeline = stack
        .pipeline("shop")
        .name("backends")
        .toml(&trust)
        .toml(&addresses(&bare))
        .start(&[Role::Run])?;
    wait_for_log(&mut pipeline, "add \"backends\" to doris.without_tls").await?;
    let backend = misnamed
        .stand_in
        .as_ref()
        .expect("it is the stand-in")
        .be_http_addr()
        .to_string();
    pipeline.terminate().await?;
    pipeline
        .service(Role::Run)
        .env("LOCKSTEP__DORIS__BACKENDS", &backend)
        .start()?;
    wait_for_log(
        &mut pipeline,
        "set doris.backends to a host that its certificate names",
    )
    .await?;
    pipeline.terminate().await?;
    let count = async || bare.sql.one::<u32>("SELECT COUNT(*) FROM shop.late").await;
    assert_eq!(count().await?, 0);
    pipeline
        .service(Role::Run)
        .env("LOCKSTEP__DORIS__BACKENDS", "")
        .env("LOCKSTEP__DORIS__WITHOUT_TLS", "backends")
        .start()?;
    let is_loaded = async |_: &Pipeline| {
        ensure!(count().await? == 3, "the rows are not loaded");
        Ok(())
    };
    pipeline.wait_until(is_loaded).await?;

    Secured::give_to_mysql(&stack.dir, &certificates.misnamed)?;
    stack
        .mysql
        .sql
        .execute("ALTER INSTANCE RELOAD TLS; SET GLOBAL require_secure_transport = ON")
        .await?;
    assert_refused(
        secured.scram(),
        Role::Capture,
        1,
        "set mysql.address to a host that its certificate names",
    )
    .await?;
    assert_refused(
        stack.pipeline("shop"),
        Role::Capture,
        1,
        "demands TLS; set mysql.tls = true",
    )
    .await
}
