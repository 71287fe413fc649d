/// The partition that Kafka's Java client chooses for a key.
pub fn partition_of(key: &[u8], partitions: usize) -> usize {
    if partitions == 1 {
        return 0;
    }
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize % partitions
}
