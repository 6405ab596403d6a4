CREATE TABLE signals (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  device      text NOT NULL,
  measured_at timestamptz NOT NULL,
  signal      text NOT NULL,
  value       numeric NOT NULL,
  unit        text,
  tags        jsonb NOT NULL DEFAULT '{}'
);
