package main

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"time"
)

// ThumbnailService works on at most four images at a time.
type ThumbnailService struct {
	storage *StorageClient
	slots   chan struct{}
}

func NewThumbnailService(storage *StorageClient) *ThumbnailService {
	return &ThumbnailService{storage, make(chan struct{}, 4)}
}

func (service *ThumbnailService) Render(name string) (string, error) {
	service.slots <- struct{}{}
	defer func() { <-service.slots }()
	image, err := service.storage.Download(name)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(image))), err
}

// TokenCache has a planted fault: it refreshes under its lock, and a slow answer is stale when it arrives.
type TokenCache struct {
	auth   *AuthClient
	mutex  sync.Mutex
	token  string
	expiry time.Time
}

func (cache *TokenCache) Token(scope string) (string, error) {
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if now := time.Now(); now.After(cache.expiry) {
		token, err := cache.auth.Refresh(scope)
		if err != nil {
			return "", err
		}
		cache.token, cache.expiry = token, now.Add(time.Second)
	}
	return cache.token, nil
}

// Suggester has a planted fault: nobody receives an answer that comes after the deadline.
type Suggester struct{ search *SearchClient }

func (suggester *Suggester) Suggest(prefix string) (string, error) {
	answers := make(chan string)
	go suggester.lookUp(prefix, answers)
	select {
	case answer := <-answers:
		return answer, nil
	case <-time.After(200 * time.Millisecond):
		return "", nil
	}
}

func (suggester *Suggester) lookUp(prefix string, answers chan<- string) {
	answer, err := suggester.search.Query(prefix)
	if err == nil {
		answers <- answer
	}
}
