# Opens a case for each large, suspicious payment: many customers at once, and each one's payments in order.
kind: Secret
id: cases-token
fromEnv: CASES_TOKEN
---
kind: Subscription
id: fraud-cases
connection: main
topic: payments
format: JSON
filter:
  fields: [{path: data.status, value: suspicious}]
  condition: value.data.amount > 1000
maxConcurrency: 4
ordering: KEY
maxInFlight: 64
action:
  http:
    url: https://cases.example.com/api/cases
    headers: {Authorization: "Bearer ${secret.cases-token}"}
    # This target answers 409 to an Idempotency-Key that it has seen.
    outcomes: {409: SUCCEEDED}
