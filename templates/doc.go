// Package templates renders the text that cuthin generates for other tools and
// for users' programs. Whatever comes from a user is escaped for the language
// it lands in.
package templates
