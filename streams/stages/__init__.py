"""Each gate's edge: from Kafka's messages to records, and from verdicts to writes."""
