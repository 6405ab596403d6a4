package sqlaction

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// A database can lose rows that it has committed, by a fail-over to a standby that is behind, or by a restore. It then
// loses their positions too, so the position table is the truth.
//
// It is not enough to compare that table with the subscription's position. The table is behind all the time, since
// it hears of filtered messages and dead letters only with the next write. Resuming from it at each start would
// run those again. So each write leaves a receipt with the subscription's position: how many offsets the table
// called done. That count only rises, and a lower one means that writes are lost.

var errWritesLost = errors.New("the database has lost rows that were written to it, so their messages are read again")

// VerifyPositions implements action.PositionKeeper.
func (a *Action) VerifyPositions(ctx context.Context, all map[int32]*event.Origin) error {
	if a.positions == nil {
		return nil
	}
	if err := a.positions.takeTurn(ctx); err != nil {
		return err
	}
	defer a.positions.endTurn()
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	t, err := a.table.Load(), error(nil)
	if t == nil {
		t, err = a.prepare(ctx)
	}
	if err == nil {
		w := write{Action: a, table: t, origins: all}
		_, err = w.commit(ctx)
	}
	if err == nil || errors.Is(err, errWritesLost) {
		return nil
	}
	a.table.Store(nil)
	return a.hide(err)
}

// findLoss compares the rows that a transaction holds with their receipts. It rewinds each partition that has lost writes.
func (w *write) findLoss(ctx context.Context, held map[int32]*position) (lost error) {
	for _, partition := range slices.Sorted(maps.Keys(held)) {
		at := held[partition]
		receipts := at.origin.Receipts
		if receipts == nil {
			continue
		}
		receipt := receipts.Receipt()
		if receipt == nil || at.Count() >= receipt.GetDoneCount() {
			continue
		}
		if at.unused {
			expected, err := w.expectsRow(ctx, receipt)
			if err != nil {
				return err
			}
			if !expected {
				continue
			}
			if !w.predatesWrites(ctx, at.origin) {
				return w.positions.rowIsGone(partition, at.origin, receipt)
			}
		}
		if at.Count() == 0 && at.isBeforeTheReset(receipt) {
			return w.positions.lostBeforeReset(partition, at)
		}
		if at.Count() == 0 {
			receipts.Rewind(progress.Ranges{{To: receipt.GetFirstOffset()}}, nil)
		} else {
			receipts.Rewind(at.Ranges(), w.positions.receiptFor(at, receipt))
		}
		lost = errWritesLost
	}
	return lost
}

// addressRow returns the partition of an empty row that says: this subscription has written to this database at that address.
// A copy of the database has the row, and a new database does not. The other partitions' rows cannot tell the two apart,
// because they may have been written since the move. The number is far below those of redriven letters.
func addressRow(target uint64) int32 { return math.MinInt32 + int32(target%(1<<30)) }

// expectsRow is false where the definition has moved to a database that is no copy, or the row is old enough to have been tidied away.
func (w *write) expectsRow(ctx context.Context, receipt *storev1.Receipt) (bool, error) {
	p := w.positions
	if time.Since(time.Unix(receipt.GetWriteTime(), 0)) >= forgetAfter-tidyEvery {
		return false, nil
	}
	if receipt.GetTarget() == p.target {
		return true, nil
	}
	var rows int
	err := w.conn.QueryRowContext(ctx, p.sql("SELECT count(*) FROM {table}"+whereRow), p.settings.UID, p.settings.Topic, addressRow(receipt.GetTarget())).Scan(&rows)
	if err != nil {
		return false, p.failed(err)
	}
	return rows > 0, nil
}

// isBeforeTheReset reports whether a row from before the last reset is behind where it stood at that reset.
func (at *position) isBeforeTheReset(receipt *storev1.Receipt) bool {
	if at.earlierGeneration != receipt.GetEarlierGeneration() {
		return at.earlierGeneration < receipt.GetEarlierGeneration()
	}
	return at.earlier.Count() < receipt.GetEarlierDoneCount()
}

// lostBeforeReset leaves the choice to an operator, because the reset may have passed over messages on purpose.
func (p *positions) lostBeforeReset(partition int32, at *position) error {
	return fmt.Errorf("the database has lost rows of partition %[3]d from before the last reset, from offset %[4]d on. "+
		"To write them again, and also what that reset skipped, run `millrace reset %[1]s --env %[2]s --offset %[3]d:%[4]d`",
		p.settings.Name.ID, p.settings.Name.Env, partition, at.earlier.Floor())
}

// predatesWrites tells a database from before a partition's first write from one whose position table was dropped or
// emptied. Either other partitions still have their positions, or the table has no rows that could be written twice.
// A position of a later generation shows nothing, for it may be from the reset that an operator made after the drop.
func (w *write) predatesWrites(ctx context.Context, origin *event.Origin) bool {
	var one int
	others := w.positions.sql("SELECT 1 FROM {table} WHERE subscription_uid = ? AND topic = ? AND topic_id <> '' AND generation <= ? LIMIT 1")
	if w.conn.QueryRowContext(ctx, others, w.positions.owner(origin), w.positions.settings.Topic, int64(origin.Generation)).Scan(&one) == nil {
		return true
	}
	err := w.conn.QueryRowContext(ctx, "SELECT 1 FROM "+w.kind.QuoteTable(w.table.name)+" LIMIT 1").Scan(&one)
	return errors.Is(err, sql.ErrNoRows)
}

func (p *positions) rowIsGone(partition int32, origin *event.Origin, receipt *storev1.Receipt) error {
	return fmt.Errorf("the position table %[1]q has lost the row of partition %[4]d, so it is not known which messages are written. "+
		"If the database is an older copy, run `millrace reset %[2]s --env %[3]s --offset %[4]d:%[5]d`. If only the positions were deleted, use --offset %[4]d:%[6]d",
		p.table, p.settings.Name.ID, p.settings.Name.Env, partition, receipt.GetFirstOffset(), origin.Done()[0].To)
}

// leaveReceipts follows a commit.
func (p *positions) leaveReceipts(held map[int32]*position) {
	for _, at := range held {
		if receipts := at.origin.Receipts; receipts != nil {
			receipts.SetReceipt(p.receiptFor(at, receipts.Receipt()))
		}
	}
}

// receiptFor takes the partition's last receipt, which may be nil.
func (p *positions) receiptFor(at *position, last *storev1.Receipt) *storev1.Receipt {
	receipt := &storev1.Receipt{
		Target: p.target, DoneCount: at.Count(), WriteTime: time.Now().Unix(),
		FirstOffset: last.GetFirstOffset(), EarlierGeneration: last.GetEarlierGeneration(), EarlierDoneCount: last.GetEarlierDoneCount(),
	}
	if last == nil || at.unused {
		receipt.FirstOffset = at.origin.Done()[0].To
		receipt.EarlierGeneration = at.earlierGeneration
		receipt.EarlierDoneCount = at.earlier.Count()
	}
	return receipt
}
