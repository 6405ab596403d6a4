package console

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// redriveShown is how long a redrive is shown after its end.
const redriveShown = time.Hour

type redrive struct{ *v1.Redrive }

// redriveOf returns nil where there is none to show.
func redriveOf(sub *v1.Subscription) *redrive {
	r := &redrive{sub.GetStatus().GetDeadLetters().GetRedrive()}
	if r.GetId() == 0 || !r.Active() && time.Since(r.GetEndTime().AsTime()) > redriveShown {
		return nil
	}
	return r
}

func (r *redrive) Active() bool {
	return r.GetState() == v1.Redrive_RUNNING || r.GetState() == v1.Redrive_WAITING
}

func (r *redrive) Finished() int64 { return r.GetSucceeded() + r.GetFailed() + r.GetFiltered() }

// chosenLetters reads which letters a form means: those that are checked, or with "all", those that its filter lets through.
func (v *visit) chosenLetters() (ids []string, f letterFilter, err error) {
	if v.Value("all") != "" {
		f, err = v.letterFilter()
		return nil, f, err
	}
	if ids = v.r.PostForm["letter"]; len(ids) == 0 {
		err = status.Error(codes.InvalidArgument, "Select at least one letter.")
	}
	return ids, f, err
}

func redriveLetters(v *visit) error {
	ids, f, err := v.chosenLetters()
	if err != nil {
		return v.back(err)
	}
	started, err := v.api.RedriveDeadLetters(v.ctx, &v1.RedriveDeadLettersRequest{
		Parent: v.name(resource.Subscriptions), All: ids == nil && f == letterFilter{}, Ids: ids, Since: f.since, Until: f.until, Error: f.errorPart,
	})
	if err != nil {
		return v.back(err)
	}
	text := "Redriving " + count(started.GetTotal(), "letter") + "."
	if started.GetId() == 0 {
		text = "None of those letters is open any more."
	}
	return v.done(v.Path("subscriptions", v.ID(), "dead-letters"), text)
}

func discardLetters(v *visit) error {
	ids, f, err := v.chosenLetters()
	if err != nil {
		return v.back(err)
	}
	if ids == nil {
		// Letters that came after the user was shown the count are not among those confirmed.
		seen, err := time.Parse(time.RFC3339Nano, v.Value("seen"))
		if err != nil {
			return v.back(status.Error(codes.InvalidArgument, "The form does not say when the letters were counted. Reload the page."))
		}
		if f.until == nil || seen.Before(f.until.AsTime()) {
			f.until = timestamppb.New(seen)
		}
	}
	request := &v1.DiscardDeadLettersRequest{Parent: v.name(resource.Subscriptions), Ids: ids, Since: f.since, Until: f.until, Error: f.errorPart}
	for discarded := int64(0); ; {
		page, err := v.api.DiscardDeadLetters(v.ctx, request)
		if err != nil && discarded > 0 {
			err = fmt.Errorf("after discarding %s: %s", count(discarded, "letter"), status.Convert(err).Message())
		}
		if err != nil {
			return v.back(err)
		}
		discarded += page.GetDiscarded()
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return v.done(v.Path("subscriptions", v.ID(), "dead-letters"), "Discarded "+count(discarded, "letter")+".")
		}
	}
}

func cancelRedrive(v *visit) error {
	request := &v1.CancelRedriveRequest{Parent: v.name(resource.Subscriptions)}
	if _, err := fmt.Sscan(v.Value("redrive"), &request.Id); err != nil {
		return v.back(status.Error(codes.InvalidArgument, "The form names no redrive."))
	}
	if _, err := v.api.CancelRedrive(v.ctx, request); err != nil {
		return v.back(err)
	}
	return v.done(v.backPath(), "The redrive has stopped. The letters that are left stay open.")
}
