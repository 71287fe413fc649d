import java.util.Properties;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.cdc.connectors.mysql.source.MySqlSource;
import org.apache.flink.cdc.connectors.mysql.table.StartupOptions;
import org.apache.flink.cdc.debezium.JsonDebeziumDeserializationSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Flink CDC from MySQL to Kafka, tuned for throughput. Arguments: MYSQL_PORT BROKERS TOPIC [BINLOG_FILE OFFSET] */
public class FlinkJob {
    public static void main(String[] arguments) throws Exception {
        boolean isSnapshot = arguments.length == 3;
        Properties debezium = new Properties();
        debezium.setProperty("max.batch.size", "8192");
        debezium.setProperty("max.queue.size", "32768");
        debezium.setProperty("poll.interval.ms", "10");
        MySqlSource<String> source = MySqlSource.<String>builder()
                .hostname("127.0.0.1")
                .port(Integer.parseInt(arguments[0]))
                .username("root")
                .password("")
                .databaseList("bench")
                .tableList("bench\\..*")
                .serverTimeZone("UTC")
                .splitSize(65_536)
                .startupOptions(isSnapshot
                        ? StartupOptions.initial()
                        : StartupOptions.specificOffset(arguments[3], Long.parseLong(arguments[4])))
                .debeziumProperties(debezium)
                .deserializer(new JsonDebeziumDeserializationSchema())
                .build();
        KafkaSink<String> sink = KafkaSink.<String>builder()
                .setBootstrapServers(arguments[1])
                .setProperty("batch.size", "524288")
                .setProperty("linger.ms", "20")
                .setProperty("compression.type", "lz4")
                .setProperty("max.request.size", "33554432")
                .setRecordSerializer(KafkaRecordSerializationSchema.builder()
                        .setTopic(arguments[2])
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .build();

        Configuration settings = new Configuration();
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        StreamExecutionEnvironment job = StreamExecutionEnvironment.createLocalEnvironment(isSnapshot ? 2 : 1, settings);
        job.getConfig().enableObjectReuse();
        job.fromSource(source, WatermarkStrategy.noWatermarks(), "mysql").sinkTo(sink);
        job.execute();
    }
}
