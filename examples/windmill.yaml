# Queues a Windmill job for each suspicious payment. Put in your own instance, workspace and script path.
kind: Secret
id: windmill-token
fromEnv: WINDMILL_TOKEN
---
kind: Subscription
id: windmill-jobs
connection: main
topic: payments
format: JSON
filter:
  fields: [{path: data.status, value: suspicious}]
action:
  http:
    # The message is done once the job is queued. Whether the job succeeds is Windmill's to track.
    url: https://windmill.example.com/api/w/finance/jobs/run/p/f/fraud/review_payment
    auth: {bearer: "${secret.windmill-token}"}
    # Each field is an argument of the script's main.
    body: '{"event_id": id, "customer": value.data.customer, "amount": value.data.amount}'
