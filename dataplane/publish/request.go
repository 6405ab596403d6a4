package publish

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// RecordOf checks a request, and returns the record that it asks for.
func RecordOf(request *v1.PublishEventRequest) (*Record, error) {
	invalid := func(field string, err error) (*Record, error) {
		return nil, &Error{v1.PublishEventResponse_INVALID, fmt.Errorf("%s: %w", field, err)}
	}
	if err := resource.CheckTopic(request.GetTopic()); err != nil {
		return invalid("topic", err)
	}
	bodyFormat, err := format.Of(cmp.Or(request.GetBodyFormat(), v1.Format_JSON))
	if err != nil {
		return invalid("bodyFormat", err)
	}
	record := &Record{Topic: request.GetTopic(), Partition: request.Partition} //nolint:protogetter // Unset differs from 0.
	if !request.GetTombstone() {
		record.Value = either(request.GetBody(), request.GetBodyBytes())
		if err := bodyFormat.Check(record.Value); err != nil && len(record.Value) == 0 {
			return invalid("body", errors.New("is empty, which is not valid JSON: use bodyFormat TEXT for an empty value, or tombstone for a null one"))
		} else if err != nil {
			return invalid("body", err)
		}
	}
	if request.GetMessageKey() != nil {
		record.Key = either(request.GetKey(), request.GetKeyBytes())
	}
	for _, h := range request.GetHeaders() {
		header := event.Header{Key: either(h.GetKey(), nil)}
		if h.GetContent() != nil {
			header.Value = either(h.GetValue(), h.GetValueBytes())
		}
		record.Headers = append(record.Headers, header)
	}
	return record, nil
}

// either returns whichever is set, and never nil.
func either(text string, binary []byte) []byte {
	if binary != nil {
		return binary
	}
	return []byte(text)
}

// ResponseOf puts the result of RecordOf or Publish into the API's fields.
func ResponseOf(receipt Receipt, err error) *v1.PublishEventResponse {
	if err != nil {
		code := v1.PublishEventResponse_NOT_WRITTEN
		if failure, ok := errors.AsType[*Error](err); ok {
			code = failure.Code
		}
		return &v1.PublishEventResponse{Error: err.Error(), ErrorCode: &code}
	}
	response := &v1.PublishEventResponse{Success: true, Partition: wrapperspb.Int32(receipt.Partition)}
	if receipt.Offset >= 0 {
		response.Offset = wrapperspb.Int64(receipt.Offset)
	}
	return response
}
