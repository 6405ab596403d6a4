package console

// editorRoutes are the pages that define things: editors, deployments, variables, secrets, tokens and the audit log.
func editorRoutes() routes {
	return routes{}
}
