package console

import (
	"errors"
	"html/template"
	"net/http"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/millrace-io/millrace/controlplane/console/form"
)

// problem is why a form was refused.
type problem struct {
	Code codes.Code
	Text string
	// Faults are those that no field has shown yet.
	Faults []*errdetails.BadRequest_FieldViolation
	// AtFields is set once a field has shown one.
	AtFields bool
	// Question is set where a yes would let the form through.
	Question *questionError
}

// questionError refuses a form until the user has agreed to something that only the server can know of.
type questionError struct {
	Title, Text, Verb string
	// Answer stands for what is agreed to. A yes to another Answer does not count.
	Answer string
}

func (q *questionError) Error() string { return q.Text }

func (q *questionError) GRPCStatus() *status.Status { return status.New(codes.Aborted, q.Text) }

// agreed returns the question, unless the form was sent with a yes to it.
func (v *visit) agreed(q questionError) error {
	if v.Value("agreed") == q.Answer {
		return nil
	}
	return &q
}

func problemOf(err error) *problem {
	s := status.Convert(err)
	p := &problem{Code: s.Code(), Text: sentence(s.Message())}
	p.Question, _ = errors.AsType[*questionError](err)
	for _, detail := range s.Details() {
		if request, ok := detail.(*errdetails.BadRequest); ok {
			p.Faults = append(p.Faults, request.GetFieldViolations()...)
		}
	}
	return p
}

// faultAt is an error like the API's, for what the console itself finds wrong with a field.
func faultAt(field, text string) error {
	s, _ := status.New(codes.InvalidArgument, field+": "+text).WithDetails(&errdetails.BadRequest{
		FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: field, Description: text}},
	}) // It fails only for the code OK.
	return s.Err()
}

// Fault shows the faults of the fields with these paths and of those within them, unless they were shown further up.
func (v *view) Fault(fields ...string) template.HTML {
	if v.Problem == nil {
		return ""
	}
	var html strings.Builder
	for _, field := range fields {
		v.Problem.Faults = slices.DeleteFunc(v.Problem.Faults, func(fault *errdetails.BadRequest_FieldViolation) bool {
			if !form.Within(fault.GetField(), field) {
				return false
			}
			text := form.Inner(strings.TrimPrefix(fault.GetField(), field)) + sentence(fault.GetDescription())
			html.WriteString(`<span class="fault">` + template.HTMLEscapeString(text) + `</span>`)
			v.Problem.AtFields = true
			return true
		})
	}
	return template.HTML(html.String())
}

// refuse shows a form again, with what was wrong.
func (v *visit) refuse(page string, data any, err error) error {
	if status.Code(err) == codes.Unauthenticated {
		return err
	}
	return v.write(runtime.HTTPStatusFromCode(status.Code(err)), page, &view{visit: v, Data: data, Problem: problemOf(err)})
}

type errorPage struct{ Title, Text string }

// fail answers with the page for an error.
func (v *visit) fail(err error) {
	s := status.Convert(err)
	page := errorPage{Text: sentence(s.Message())}
	switch s.Code() {
	case codes.Unauthenticated:
		v.askToSignIn()
		return
	case codes.NotFound:
		page.Title = "Not found"
	case codes.PermissionDenied:
		page.Title = "Not allowed"
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		page.Title = "Not available now"
	case codes.Unknown, codes.Internal:
		v.console.Log.Error("a page of the console failed", "path", v.r.URL.Path, "cause", err)
		page.Title = "Something went wrong"
	default:
		page.Title = "That did not work"
	}
	if err := v.write(runtime.HTTPStatusFromCode(s.Code()), "error", &view{visit: v, Data: page}); err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}

func showMissing(*visit) error { return status.Error(codes.NotFound, "There is no such page.") }
