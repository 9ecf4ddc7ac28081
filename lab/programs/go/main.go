// Command shop is a search and media service with planted faults.
package main

import (
	"fmt"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
)

func main() {
	url := os.Getenv("PARTNERS")
	shared := Partner{url, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}}
	limited := Partner{url, &http.Client{Transport: &http.Transport{MaxConnsPerHost: 4, MaxIdleConnsPerHost: 4}}}

	search := &SearchClient{shared}
	route("/search", search.Query)
	route("/suggest", (&Suggester{search}).Suggest)
	route("/thumbnail", NewThumbnailService(&StorageClient{shared}).Render)
	route("/review", (&ReviewClient{limited}).Latest)
	route("/token", (&TokenCache{auth: &AuthClient{shared}}).Token)
	route("/sitemap", Sitemap)
	route("/preview", NewPreviewCache(400).Preview)
	route("/session", NewSessionStore().Open)
	route("/upload", (&UploadService{}).Accept)
	route("/click", NewClickStats().Record)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("SERVER_PORT"), nil))
}

func route(path string, answer func(key string) (string, error)) {
	http.HandleFunc(path, func(response http.ResponseWriter, request *http.Request) {
		body, err := answer(request.FormValue("key"))
		if err != nil {
			http.Error(response, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprint(response, body)
	})
}
