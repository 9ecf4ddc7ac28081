package main

import (
	"bytes"
	"strconv"
	"sync"
	"time"
)

type Session struct {
	opened    time.Time
	interests []float64
}

// SessionStore has a planted fault: no session is ever closed.
type SessionStore struct {
	mutex    sync.Mutex
	sessions map[string]*Session
}

func NewSessionStore() *SessionStore {
	return &SessionStore{sessions: map[string]*Session{}}
}

func (store *SessionStore) Open(visitor string) (string, error) {
	store.mutex.Lock()
	defer store.mutex.Unlock()
	store.sessions[visitor] = &Session{time.Now(), make([]float64, 12*1024)}
	return strconv.Itoa(len(store.sessions)), nil
}

// UploadService has a planted fault: each header that it keeps is a slice of the whole picture.
type UploadService struct {
	mutex   sync.Mutex
	headers [][]byte
}

func (service *UploadService) Accept(name string) (string, error) {
	picture := service.decode(name)
	service.mutex.Lock()
	defer service.mutex.Unlock()
	service.headers = append(service.headers, picture[:16])
	return strconv.Itoa(len(picture)), nil
}

func (service *UploadService) decode(name string) []byte {
	picture := bytes.Repeat([]byte("RGBA"), 256*256)
	copy(picture, name)
	return picture
}

type histogram struct{ buckets [128]uint64 }

// ClickStats has a planted fault: its series are keyed by the visitor, so their number has no bound.
type ClickStats struct {
	mutex  sync.Mutex
	series map[string]*histogram
}

func NewClickStats() *ClickStats {
	return &ClickStats{series: map[string]*histogram{}}
}

func (stats *ClickStats) Record(visitor string) (string, error) {
	stats.mutex.Lock()
	defer stats.mutex.Unlock()
	for position := range 32 {
		key := visitor + "/" + strconv.Itoa(position)
		if stats.series[key] == nil {
			stats.series[key] = &histogram{}
		}
		stats.series[key].buckets[0]++
	}
	return strconv.Itoa(len(stats.series)), nil
}
