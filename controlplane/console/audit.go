package console

import (
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/access"
)

const auditPerPage = 50

type auditPage struct {
	*v1.ListAuditEntriesResponse
	// OfTokens is set for the log of tokens and the sealing key, which only an admin of all environments may read.
	OfTokens, MayReadTokens bool
}

func showAudit(v *visit) (err error) {
	page := auditPage{OfTokens: v.Value("of") == "tokens", MayReadTokens: v.principal().Holds(access.Admin, access.All)}
	request := &v1.ListAuditEntriesRequest{PageSize: auditPerPage, PageToken: v.Value("page")}
	if !page.OfTokens {
		request.Parent = v.parent()
	}
	if page.ListAuditEntriesResponse, err = v.api.ListAuditEntries(v.ctx, request); err != nil {
		return err
	}
	return v.render("audit", page)
}
