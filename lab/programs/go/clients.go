package main

import (
	"fmt"
	"io"
	"net/http"
)

type Partner struct {
	url  string
	http *http.Client
}

type SearchClient struct{ Partner }

func (client *SearchClient) Query(words string) (string, error) {
	return body(client.http.Get(client.url + "/index?q=" + words))
}

type StorageClient struct{ Partner }

func (client *StorageClient) Download(name string) (string, error) {
	return body(client.http.Get(client.url + "/storage?name=" + name))
}

type ReviewClient struct{ Partner }

func (client *ReviewClient) Latest(product string) (string, error) {
	return body(client.http.Get(client.url + "/reviews?product=" + product))
}

type AuthClient struct{ Partner }

func (client *AuthClient) Refresh(scope string) (string, error) {
	return body(client.http.Get(client.url + "/auth?scope=" + scope))
}

func body(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s", response.Request.URL.Path, response.Status)
	}
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
