package signin

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTokensRenewEarlyAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outage error
		fetches := 0
		source := newTokens(func(context.Context) (token, error) {
			fetches++
			return token{fmt.Sprint("token ", fetches), time.Now().Add(time.Hour)}, outage
		})
		after := func(wait time.Duration, want string, wantFetches int) {
			t.Helper()
			time.Sleep(wait)
			got, err := source.get(t.Context())
			if err != nil {
				got = err.Error()
			}
			if got != want || fetches != wantFetches {
				t.Fatalf("got %q after %d fetches, want %q after %d", got, fetches, want, wantFetches)
			}
		}
		after(0, "token 1", 1)
		after(44*time.Minute, "token 1", 1)
		after(2*time.Minute, "token 2", 2)

		outage = errors.New("down")
		after(50*time.Minute, "token 2", 3)
		after(10*time.Minute, "down", 4)
		after(fetchGap/2, "down", 4)

		outage = nil
		after(fetchGap, "token 5", 5)
		source.distrusted.Store(true)
		after(fetchGap, "token 6", 6)
		after(fetchGap, "token 6", 6)
	})
}
