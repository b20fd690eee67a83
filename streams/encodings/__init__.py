"""Submissions and outcomes as they are on their topics: plain JSON, or Avro or JSON in Confluent's frame."""
