# Opens a case for each payment: many customers at once, and each one's payments in order.
kind: Secret
id: cases-token
fromEnv: CASES_TOKEN
---
kind: Subscription
id: fraud-cases
connection: main
topic: payments
format: JSON
maxConcurrency: 4
ordering: KEY
maxInFlight: 64
action:
  http:
    url: https://cases.example.com/api/cases
    headers: {Authorization: "Bearer ${secret.cases-token}"}
    # This target answers 409 to an Idempotency-Key that it has seen.
    outcomes: {409: SUCCEEDED}
